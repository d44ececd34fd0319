export type ListOptions = {
  action: string;
  category: string;
  room: string | null;
  pinyin: boolean;
  homophones: boolean;
  trial: boolean;
};
export type ListSummary = ListOptions & { name: string; version: number; words: number; hits: number };

export type ListOptions = {
  action: string;
  category: string;
  room: string | null;
  pinyin: boolean;
  homophones: boolean;
  anywhere: boolean;
  trial: boolean;
};
export type ListSummary = ListOptions & { name: string; version: number; words: number; hits: number };
export type Reach = {
  words: { word: string; language: string; per_million: number; listed: string }[];
  lines: { room: string; text: string; masked: string; listed: string }[];
  lines_read: number;
  lines_hit: number;
};

"""Random documents and queries, each query with a plain Python answer. None is SQL's unknown."""

import operator
import re
from collections import defaultdict

STRINGS = [
    "",
    "a",
    "A",
    "ab",
    "a b",
    "a%",
    "a_b",
    "a.b",
    "a*",
    "[a]",
    "é",
    "É",
    "英雄",
    "😀",
    "￥",
    "o'k",
    "a\nb",
    "\\",
]
WORDS = ["speed", "speedrun", "chess", "英雄", "联盟", "英雄联盟", "盟友"]
VALUES = {
    "bio": [
        "speed chess",
        "Speedrun!",
        "chess, SPEED",
        "英雄联盟 speed",
        "联盟英雄",
        "我的盟友 chess",
        "",
        "...",
    ],
    "tag": STRINGS,
    "lang": ["en", "zh", "ko"],
    "fans": [0, 1, -1, 7, 2**31, 2**40, 2**40 + 1],
    "score": [0.5, -0.25, 2, 1024.125],
    "since": ["1969-12-31T23:59:59.999Z", "1970-01-01T00:00:00Z", "2030-06-01T12:00:00Z"],
    "live": [True, False],
}
TYPES = {"bio": "text", "tag": "keyword", "lang": "keyword", "since": "date", "live": "boolean"}
TYPES |= {"fans": "number", "score": "number"}
OPERATORS = {"=": "eq", "<>": "ne", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
FUNCTIONS = {
    "COUNT": len,
    "SUM": sum,
    "AVG": lambda values: sum(values) / len(values),
    "MIN": min,
    "MAX": max,
}


def make_documents(random, count):
    return [
        {"_id": f"{random.choice(STRINGS)}{number}"}
        | {name: random.choice(values) if random.random() < 0.8 else None for name, values in VALUES.items()}
        for number in range(count)
    ]


def negate(truth):
    return None if truth is None else not truth


def both(*truths):
    return False if False in truths else None if None in truths else True


def either(*truths):
    return negate(both(*map(negate, truths)))


def compare(left, sign, right):
    return None if None in (left, right) else getattr(operator, OPERATORS[sign])(left, right)


def is_like(value, pieces):
    meanings = {"%": ".*", "_": ".", "\\%": "%", "\\_": "_", "\\\\": r"\\"}
    pattern = "".join(meanings.get(piece, re.escape(piece)) for piece in pieces)
    return None if value is None else bool(re.fullmatch(pattern, value, re.IGNORECASE | re.DOTALL))


def has_word(text, word):
    pattern = rf"\b{word[:-1]}" if word.endswith("*") else rf"\b{word}\b"
    return bool(re.search(pattern if word.isascii() else word.rstrip("*"), (text or "").lower()))


class Query:
    def __init__(self, random):
        self.random = random
        self.params = []
        where, self.keeps = self.condition(random.randrange(4))
        self.groups, self.having, having = None, lambda row: True, ""
        self.columns = ["_id", *random.sample(list(VALUES), 2)]
        head, grouping = "", ""
        if random.random() < 0.45:
            self.groups = random.sample(list(VALUES), random.randrange(3))
            self.aggregates = dict(self.aggregate() for _ in range(random.randrange(not self.groups, 4)))
            self.columns = [*self.groups, *self.aggregates]
            if self.groups and not self.aggregates and random.random() < 0.5:
                head = "DISTINCT"
            elif self.groups:
                grouping = f"GROUP BY {', '.join(self.groups)}"
                if random.random() < 0.3:
                    least = random.randrange(6)
                    having, self.having = f"HAVING COUNT(*) > {least}", lambda rows: len(rows) > least
        sortable = list(VALUES) if self.groups is None else self.columns
        self.order = [(name, random.random() < 0.5) for name in random.sample(sortable, len(sortable))]
        del self.order[random.randrange(4) :]
        order = ", ".join(name + " DESC" * descending for name, descending in self.order)
        self.limit, self.offset = random.choice([None, None, 0, 1, 17]), random.choice([0, 0, 3])
        limit = "" if self.limit is None else f"LIMIT {self.limit} OFFSET {self.offset}"
        self.sql = f"SELECT {head} {', '.join(self.columns)} FROM $t WHERE {where} {grouping} {having} "
        self.sql += f"{order and 'ORDER BY'} {order} {limit}"

    def answer(self, documents):
        rows = [document for document in documents if self.keeps(document)]
        if self.groups is not None:
            members = defaultdict(list, {} if self.groups else {(): []})
            for row in rows:
                members[tuple(row[name] for name in self.groups)].append(row)
            rows = [
                dict(zip(self.groups, key, strict=True))
                | {name: work(group) for name, work in self.aggregates.items()}
                for key, group in members.items()
                if self.having(group)
            ]
        ties = [(name, False) for name in (["_id"] if self.groups is None else self.groups)]
        for name, descending in reversed(self.order + ties):
            rows.sort(key=lambda row: (row[name] is not None, row[name]), reverse=descending)
        if self.limit is not None:
            rows = rows[self.offset : self.offset + self.limit]
        return [tuple(row[name] for name in self.columns) for row in rows]

    def aggregate(self):
        function = self.random.choice([*FUNCTIONS, "COUNT(*)"])
        if function == "COUNT(*)":
            return function, len
        name = self.random.choice(["fans", "score", "live"] if function in ("SUM", "AVG") else list(VALUES))
        distinct = function not in ("MIN", "MAX") and self.random.random() < 0.3

        def work(rows):
            values = (set if distinct else list)(row[name] for row in rows if row[name] is not None)
            return FUNCTIONS[function](values) if values or function == "COUNT" else None

        return f"{function}({'DISTINCT ' * distinct}{name})", work

    def written(self, value):
        if self.random.random() < 0.3:
            self.params.append(value)
            return "?"
        if isinstance(value, str):
            return "'" + value.replace("\\", "\\\\").replace("'", "''") + "'"
        return "NULL" if value is None else str(value)

    def condition(self, depth):
        if depth == 0:
            return self.test()
        first, holds = self.condition(depth - 1)
        if self.random.random() < 0.3:
            return f"NOT ({first})", lambda row: negate(holds(row))
        second, also = self.condition(self.random.randrange(depth))
        word, join = self.random.choice([("AND", both), ("OR", either), ("OR", either)])
        return f"({first} {word} {second})", lambda row: join(holds(row), also(row))

    def test(self):
        choose, write = self.random.choice, self.written
        name, sign = choose(list(VALUES)), choose(list(OPERATORS))
        one, two = (choose([*VALUES[name] * 3, None]) for _ in range(2))
        no, flip = choose([("", lambda truth: truth), ("NOT ", negate)])
        match self.random.randrange(9):
            case 0:
                return f"{name} {sign} {write(one)}", lambda row: compare(row[name], sign, one)
            case 1:
                return f"{write(one)} {sign} {name}", lambda row: compare(one, sign, row[name])
            case 2:
                sql = f"{name} {no}IN ({write(one)}, {write(two)})"
                return sql, lambda row: flip(
                    either(compare(row[name], "=", one), compare(row[name], "=", two))
                )
            case 3:
                sql = f"{name} {no}BETWEEN {write(one)} AND {write(two)}"
                return sql, lambda row: flip(
                    both(compare(row[name], ">=", one), compare(row[name], "<=", two))
                )
            case 4:
                return f"{name} IS {no}NULL", lambda row: flip(row[name] is None)
            case 5:
                return f"{name} <=> {write(one)}", lambda row: row[name] == one
            case 6:
                name = choose(["tag", "bio", "_id"])
                pieces = [
                    choose([*"%%%%__aAbé.*[英😀", "\\%", "\\_", "\\\\"]) for _ in range(choose([1, 2, 3]))
                ]
                return f"{name} {no}LIKE {write(''.join(pieces))}", lambda row: flip(
                    is_like(row[name], pieces)
                )
            case 7:
                words = self.random.sample(WORDS, choose([1, 2]))
                sql = f"MATCH(bio) AGAINST({write(' '.join(words))})"
                return sql, lambda row: any(has_word(row["bio"], word) for word in words)
        wanted, unwanted = choose(WORDS) + choose(["", "*"]), choose(WORDS)
        sql = f"MATCH(bio) AGAINST({write(f'+{wanted} -{unwanted}')} IN BOOLEAN MODE)"
        return sql, lambda row: has_word(row["bio"], wanted) and not has_word(row["bio"], unwanted)

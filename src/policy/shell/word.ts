/** A stretch of a word that only running the script would fill in. */
export interface Computed {
  kind: "computed";
  /** As the script writes it. */
  text: string;
  /** True if it can become several words. */
  splits: boolean;
  /** The variable that it reads. */
  variable?: string;
  /** The command whose output it is. */
  outputOf?: readonly Word[];
}

export type Piece = { kind: "text" | "glob"; text: string } | Computed;

/** A shell word with its quotes removed. */
export interface Word {
  text: string;
  pieces: readonly Piece[];
}

export function wordOf(pieces: readonly Piece[]): Word {
  return { text: pieces.map((piece: Piece): string => piece.text).join(""), pieces };
}

export function literal(text: string): Word {
  return { text, pieces: [{ kind: "text", text }] };
}

/** Any number of words that the text does not show, such as those that `xargs` appends. */
export function unseenWords(outputOf?: readonly Word[]): Word {
  return wordOf([{ kind: "computed", text: "$@", splits: true, outputOf }]);
}

export function isLiteral(word: Word): boolean {
  return word.pieces.every((piece: Piece): boolean => piece.kind === "text");
}

export function isComputed(word: Word): boolean {
  return word.pieces.some((piece: Piece): boolean => piece.kind === "computed");
}

export function splits(word: Word): boolean {
  return word.pieces.some((piece: Piece): boolean => piece.kind === "computed" && piece.splits);
}

/** Whether the word could turn out to be `value`, going by its fixed start and end. */
export function mightBe(word: Word, value: string): boolean {
  const isOpen = (piece: Piece): boolean => piece.kind !== "text";
  const first = word.pieces.findIndex(isOpen);
  if (first < 0) return word.text === value;
  const start = wordOf(word.pieces.slice(0, first)).text;
  const end = wordOf(word.pieces.slice(word.pieces.findLastIndex(isOpen) + 1)).text;
  return value.startsWith(start) && value.endsWith(end);
}

/** The base name of the program that a word names, unless that is computed. `"$HOME/bin/git"` is `git`. */
export function programName(word: Word): string | undefined {
  const fixed = wordOf(word.pieces.slice(word.pieces.findLastIndex((p: Piece): boolean => p.kind !== "text") + 1)).text;
  return isLiteral(word) || fixed.includes("/") ? fixed.slice(fixed.lastIndexOf("/") + 1) : undefined;
}

/** The word without its first characters, as for the value of `--file=NAME`. */
export function dropStart(word: Word, count: number): Word {
  let left = count;
  return wordOf(
    word.pieces.flatMap((piece: Piece): Piece[] => {
      const text = piece.text.slice(left);
      left = Math.max(0, left - piece.text.length);
      return text === "" ? [] : [{ ...piece, text }];
    }),
  );
}

export function joinWords(words: readonly Word[]): Word {
  const space = literal(" ").pieces;
  return wordOf(words.flatMap((word: Word): Piece[] => [...space, ...word.pieces]).slice(1));
}

/** Puts a piece wherever the word holds a placeholder, such as the `{}` of `find -exec`. */
export function fillIn(word: Word, placeholder: string, filling: Piece): Word {
  if (placeholder === "" || !word.text.includes(placeholder)) return word;
  const fill = (piece: Piece): Piece[] =>
    piece.text
      .split(placeholder)
      .flatMap((text: string): Piece[] => [filling, { kind: "text", text }])
      .slice(1);
  return wordOf(word.pieces.flatMap((piece: Piece): Piece[] => (piece.kind === "text" ? fill(piece) : [piece])));
}

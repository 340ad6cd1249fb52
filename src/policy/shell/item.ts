import { type Computed, fillIn, type Piece, type Word } from "./word.ts";

/** The variable that stands for the `{}` of `find` and `xargs`, so that a script that holds one can be parsed. */
export const ITEM = "ITEM";

const PLACEHOLDER: Computed = { kind: "computed", text: `\${${ITEM}}`, splits: false, variable: ITEM };

export function withItem(words: readonly Word[], placeholder: string, outputOf: readonly Word[] | undefined): Word[] {
  return words.map((word: Word): Word => fillIn(word, placeholder, { ...PLACEHOLDER, outputOf }));
}

/** An item is filled in before the shell sees the script, so quotes around it do not make it literal. */
export function withQuotedItems(word: Word): Word {
  return fillIn(word, PLACEHOLDER.text, PLACEHOLDER);
}

/** An item is taken for one word of a script, as its author means it, and not for more script. */
export function isItem(piece: Piece): boolean {
  return piece.kind === "computed" && piece.variable === ITEM && !piece.splits;
}

// Building a query takes several times as long as SQLite takes to run it, so those that every turn runs are built once.
import { type Compilable, type CompiledQuery, type DialectAdapter, type Expression, sql } from "kysely";
import type { Queries } from "./database.ts";

/** What a query is built from, in place of the values that each run gives. */
export type Slots<Values> = { readonly [Name in keyof Values]: Expression<Values[Name]> };

class Slot {
  constructor(readonly name: string) {}
}

export class Prepared<Values extends object, Row> {
  readonly #byDialect = new WeakMap<DialectAdapter, CompiledQuery<Row>>();

  constructor(private readonly build: (db: Queries, slots: Slots<Values>) => Compilable<Row>) {}

  async all(queries: Queries, values: Values): Promise<Row[]> {
    const compiled = this.#compile(queries, values);
    const parameters = compiled.parameters.map((bound) =>
      bound instanceof Slot ? values[bound.name as keyof Values] : bound,
    );
    return (await queries.executeQuery<Row>({ ...compiled, parameters })).rows;
  }

  async first(queries: Queries, values: Values): Promise<Row | undefined> {
    return (await this.all(queries, values))[0];
  }

  /** For a query that always gives a row. */
  async one(queries: Queries, values: Values): Promise<Row> {
    const row = await this.first(queries, values);
    if (row === undefined) throw new Error(`No row came of: ${this.#compile(queries, values).sql}`);
    return row;
  }

  async run(queries: Queries, values: Values): Promise<void> {
    await this.all(queries, values);
  }

  #compile(queries: Queries, values: Values): CompiledQuery<Row> {
    const { adapter } = queries.getExecutor();
    const known = this.#byDialect.get(adapter);
    if (known) return known;
    const slots = Object.keys(values).map((name) => [name, sql.val(new Slot(name))]);
    const compiled = this.build(queries, Object.fromEntries(slots)).compile();
    this.#byDialect.set(adapter, compiled);
    return compiled;
  }
}

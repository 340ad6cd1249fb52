import { type Expression, expressionBuilder, type SqlBool, sql } from "kysely";
import type { Database } from "./database.ts";
import type { Tables } from "./tables.ts";

/** Thrown by a write whose lease has passed: the turn belongs to whoever recovers it. */
export class LeaseLostError extends Error {
  constructor() {
    super("This gateway's lease on the store has passed.");
  }
}

/** A lease is a replica's right to run turns. Its fence is a number that no other lease ever has. */
export class LeaseStore {
  constructor(private readonly database: Database) {}

  /** Also revokes the replica's earlier leases: the lock on its dataDir shows that their process is gone. */
  acquire(replica: string, capacity: number): Promise<number> {
    const { db, now } = this.database;
    return db.transaction().execute(async (transaction) => {
      await transaction
        .deleteFrom("leases")
        .where((eb) => eb("replica", "=", replica).or("expires_at", "<=", now))
        .execute();
      const { fence } = await transaction
        .insertInto("leases")
        .values({ replica, capacity, expires_at: this.#expiry() })
        .returning("fence")
        .executeTakeFirstOrThrow();
      return fence;
    });
  }

  /** False once the lease has passed. It never comes back. */
  async renew(fence: number, capacity: number): Promise<boolean> {
    const { numUpdatedRows } = await this.database.db
      .updateTable("leases")
      .set({ capacity, expires_at: this.#expiry() })
      .where("fence", "=", fence)
      .where("expires_at", ">", this.database.now)
      .executeTakeFirst();
    return numUpdatedRows > 0n;
  }

  async release(fence: number): Promise<void> {
    await this.database.db.deleteFrom("leases").where("fence", "=", fence).execute();
  }

  #expiry(): Expression<number> {
    return sql<number>`${this.database.now} + ${sql.lit(this.database.leaseMs)}`;
  }
}

export function leaseHolds({ now }: Database, fence: number | Expression<number>): Expression<SqlBool> {
  const eb = expressionBuilder<Tables, never>();
  return eb.exists(
    eb.selectFrom("leases").select("leases.fence").where("leases.fence", "=", fence).where("expires_at", ">", now),
  );
}

import type { ComponentChildren, VNode } from "preact";
import type { Resource } from "../data/use-resource.ts";

interface Titled {
  title: string;
  children?: ComponentChildren;
}

export function PageHead({ title, above, children }: Titled & { above?: ComponentChildren }): VNode {
  return (
    <div class="page-head">
      <div>
        {above && <p class="above">{above}</p>}
        <h1>{title}</h1>
      </div>
      <div class="controls">{children}</div>
    </div>
  );
}

export function Panel({ title, aside, children }: Titled & { aside?: ComponentChildren }): VNode {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        <div class="aside">{aside}</div>
      </header>
      {children}
    </section>
  );
}

export function Empty({ title, children }: Titled): VNode {
  return (
    <div class="empty">
      <p>{title}</p>
      <div>{children}</div>
    </div>
  );
}

/** Draws a resource once it is there. While the gateway is out of reach the frame says so, and old data stays. */
export function Loaded<T>({ from, children }: { from: Resource<T>; children(data: T): ComponentChildren }): VNode {
  const { data, error } = from;
  return (
    <>
      {error && (data === undefined || error.status !== undefined) && (
        <p class="problem" role="alert">
          {error.message}
        </p>
      )}
      {data !== undefined ? children(data) : !error && <p class="loading">Loading…</p>}
    </>
  );
}

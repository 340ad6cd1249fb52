import type { VNode } from "preact";
import { turnHref } from "../route.ts";
import { describe, nameOf, type TypedEvent, toneOf } from "../words/events.ts";
import { Mark, SessionLink, Time } from "./bits.tsx";

export function EventList({ events }: { events: TypedEvent[] }): VNode {
  return (
    <ol class="rows events">
      {events.map((event) => (
        <li key={event.id}>
          <Time at={event.at} />
          <Mark tone={toneOf(event.kind)}>{nameOf(event)}</Mark>
          <SessionLink session={event.session} />
          <EventText event={event} />
        </li>
      ))}
    </ol>
  );
}

/** It makes its whole row a link to the event's turn, if it has one. */
export function EventText({ event }: { event: TypedEvent }): VNode {
  const text = describe(event);
  if (event.turnId === null) return <span class="text whole">{text}</span>;
  return (
    <a class="text row-link" href={turnHref(event.turnId)} title={text}>
      {text}
    </a>
  );
}

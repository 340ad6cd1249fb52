import type { VNode } from "preact";
import { duration } from "../words/format.ts";
import type { TimelineStep } from "../words/timeline.ts";
import { Mark } from "./bits.tsx";

// Room at the right for what trails off.
const HEADROOM = 1.12;
const THINNEST_PERCENT = 0.7;

export function Timeline({ steps }: { steps: TimelineStep[] }): VNode {
  const origin = steps[0]?.from ?? 0;
  const span = HEADROOM * Math.max(1, ...steps.map(({ to, trailing }) => (trailing ? 0 : to - origin)));
  const percent = (time: number): number => Math.min(Math.max(0, (100 * (time - origin)) / span), 100);
  return (
    <ol class="timeline">
      <li class="scale faint small" aria-hidden="true">
        <span>0</span>
        <span>{duration(span / 2)}</span>
        <span>{duration(span)}</span>
      </li>
      {steps.map(({ name, call, detail, tone, from, to, trailing }) => (
        <li key={`${name}/${from}/${call}`}>
          <span class="figure">+{duration(from - origin)}</span>
          <Mark tone={tone}>{name}</Mark>
          <div class="text">
            {call && <pre>{call}</pre>}
            <p class="soft">{detail}</p>
          </div>
          <svg class={`${tone} ${trailing ? "trailing" : ""}`} aria-hidden="true">
            <line x1="50%" x2="50%" y1="0" y2="100%" />
            <rect
              x={`${percent(from)}%`}
              width={`${Math.max(percent(to) - percent(from), THINNEST_PERCENT)}%`}
              y="12"
              height="10"
              rx="2"
            />
          </svg>
        </li>
      ))}
    </ol>
  );
}

import type { VNode } from "preact";
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { useGateway } from "../data/context.ts";
import { type Counts, seriesOf, sum, totalOf } from "../data/counts.ts";
import { toneOf } from "../words/events.ts";
import { clock, number } from "../words/format.ts";

interface ChartProps {
  label: string;
  counts: Counts;
  /** Stacked from the bottom up, each in the colour of its tone. */
  kinds: readonly string[];
}

const TONES = ["good", "quiet", "note", "warn", "bad"] as const;

/** Stacked bars of events over time. */
export function Chart({ label, counts, kinds }: ChartProps): VNode {
  const { theme } = useGateway();
  const host = useRef<HTMLDivElement>(null);
  const readout = useRef<HTMLSpanElement>(null);
  const plot = useRef<uPlot | undefined>(undefined);
  const data = stack(counts, kinds);
  const peak = Math.max(...(data[1] ?? []));

  useEffect(() => {
    const element = host.current;
    if (!element) return undefined;
    const chart = new uPlot(options(element, readout.current), data, element);
    const resizing = new ResizeObserver(() => chart.setSize(sizeOf(element)));
    resizing.observe(element);
    plot.current = chart;
    return () => {
      resizing.disconnect();
      chart.destroy();
    };
  }, [theme]);
  useEffect(() => plot.current?.setData(data), [counts]);

  const total = sum(kinds.map((kind) => totalOf(counts, kind)));
  return (
    <div class="chart">
      <div ref={host} role="img" aria-label={`${label}: ${number(total)} in all, at most ${number(peak)} in one bar`} />
      <p aria-hidden="true">
        <span>{clock(counts.edges[0] ?? 0, false)}</span>
        <span ref={readout} data-peak={peak > 0 ? `peak ${number(peak)}` : ""} />
        <span>now</span>
      </p>
    </div>
  );
}

/** Running totals by tone, the tallest first, so that each bar is painted over the one that includes it. */
function stack(counts: Counts, kinds: readonly string[]): [number[], ...number[][]] {
  const ends = counts.edges.slice(1).map(Date.parse);
  const width = (ends[1] ?? 0) - (ends[0] ?? 0);
  let below = ends.map(() => 0);
  const layers = TONES.map((tone) => {
    for (const kind of kinds.filter((each) => toneOf(each) === tone)) {
      below = seriesOf(counts, kind).map((value, bucket) => value + (below[bucket] ?? 0));
    }
    return below;
  });
  return [ends.map((end) => end - width), ...layers.reverse()];
}

function options(host: HTMLElement, readout: HTMLElement | null): uPlot.Options {
  const colours = getComputedStyle(host);
  const paths = uPlot.paths.bars?.({ size: [0.72, 14, 1] });
  const showValue = ({ cursor: { idx }, data }: uPlot): void => {
    const text = typeof idx === "number" ? `${number(data[1]?.[idx] ?? 0)} from ${clock(data[0][idx] ?? 0)}` : "";
    readout?.replaceChildren(text);
  };
  return {
    ...sizeOf(host),
    padding: [2, 0, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false } },
    axes: [{ show: false }, { show: false }],
    scales: {
      // A bar stands centred on its time, so the outer ones need half a bucket more.
      x: {
        time: false,
        range: ({ data: [times] }, min, max) => padded(min, max, (max - min) / (times.length - 1) / 2),
      },
      // One lone event should not fill the chart's height.
      y: { range: (_plot, _min, max) => [0, Math.max(max, 2)] },
    },
    series: [
      {},
      ...TONES.toReversed().map((tone) => ({
        paths,
        width: 0,
        fill: colours.getPropertyValue(`--${tone}-fill`),
        points: { show: false },
      })),
    ],
    hooks: { setCursor: [showValue] },
  };
}

function padded(min: number, max: number, room: number): uPlot.Range.MinMax {
  return [min - room, max + room];
}

function sizeOf({ clientWidth, clientHeight }: HTMLElement): { width: number; height: number } {
  return { width: clientWidth, height: clientHeight };
}

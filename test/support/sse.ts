// biome-ignore-all lint/suspicious/noExplicitAny: tests read JSON freely
export interface ReceivedEvent {
  event?: string;
  id?: string;
  data: any;
}

export async function* serverEvents(response: Response): AsyncGenerator<ReceivedEvent> {
  let buffer = "";
  for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    const frames = (buffer + chunk).split("\n\n");
    buffer = frames.pop() ?? "";
    for (const frame of frames) {
      const field = (name: string) =>
        frame
          .split("\n")
          .find((line) => line.startsWith(`${name}: `))
          ?.slice(name.length + 2);
      const data = field("data");
      if (data !== undefined)
        yield { event: field("event"), id: field("id"), data: data === "[DONE]" ? data : JSON.parse(data) };
    }
  }
}

export async function allEvents(response: Response) {
  const events: ReceivedEvent[] = [];
  for await (const event of serverEvents(response)) events.push(event);
  return events;
}

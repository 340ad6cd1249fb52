import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** The network between a gateway and the tests' PostgreSQL, which a test can make fail. */
export class Cable {
  url = "";
  /** All that the server has sent. */
  received = "";
  #cut = false;
  #loseAnswerTo: RegExp | undefined;
  readonly #sockets = new Set<Socket>();
  readonly #server = createServer({ noDelay: true });

  static async to(databaseUrl: string) {
    const cable = new Cable();
    const url = new URL(databaseUrl);
    const port = Number(url.port);
    cable.#server.on("connection", (client) => cable.#join(client, port));
    await once(cable.#server.listen(0, "127.0.0.1"), "listening");
    url.port = String((cable.#server.address() as AddressInfo).port);
    cable.url = url.href;
    return cable;
  }

  /** Nothing passes from now on, and neither end is told. */
  cut() {
    this.#cut = true;
  }

  mend() {
    this.#cut = false;
    for (const socket of this.#sockets) socket.destroy();
  }

  /** The next answer that matches is lost with its connection. The server has done the work. */
  loseAnswer(matching: RegExp) {
    this.#loseAnswerTo = matching;
  }

  get hasLostAnswer() {
    return this.#loseAnswerTo === undefined;
  }

  close() {
    this.mend();
    this.#server.close();
  }

  #join(client: Socket, port: number) {
    const server = connect({ host: "127.0.0.1", port, noDelay: true });
    client.on("data", (bytes) => this.#cut || server.write(bytes));
    server.on("data", (bytes) => {
      if (this.#cut) return;
      const text = bytes.toString("latin1");
      this.received += text;
      if (this.#loseAnswerTo?.test(text)) {
        this.#loseAnswerTo = undefined;
        client.destroy();
      } else client.write(bytes);
    });
    for (const socket of [client, server]) {
      this.#sockets.add(socket);
      socket.on("error", () => {});
      socket.on("close", () => {
        this.#sockets.delete(socket);
        if (!this.#cut) (socket === client ? server : client).destroy();
      });
    }
  }
}

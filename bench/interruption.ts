/** Aborts when the run is told to stop, so that it can end its children and remove its scratch folder first. */
export function interruption(): AbortController {
  const stop = new AbortController();
  for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => stop.abort(`Stopped by ${name}.`));
  return stop;
}

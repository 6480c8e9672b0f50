// V8's and malloc's settings. Each is changed late, because Node compiles its own modules afresh once any flag has changed.
import { setFlagsFromString } from "node:v8";
import { keepFreedMemory } from "../base/memory";

/** By default V8 collects its whole heap for every few dozen megabytes of buffers: a fifth of a large import's CPU time. */
const FEWER_COLLECTIONS = "--external-memory-accounted-in-global-limit";
/** By then the first helper threads have started. */
const BULK_DELAY_MS = 60;

/** For a command that streams buffers. */
export function tuneForBulk(): void {
  setTimeout(() => {
    setFlagsFromString(FEWER_COLLECTIONS);
    setFlagsFromString("--heap-growing-percent=300");
    keepFreedMemory();
  }, BULK_DELAY_MS).unref();
}

export function tuneForServing(): void {
  setFlagsFromString(FEWER_COLLECTIONS);
  // A request's time goes to the kernel, so the top compiler never wins back the core that it takes from the program.
  setFlagsFromString("--no-turbofan");
  // With much memory at hand, V8 lets its heap reach four times the live data. A hard cap would turn a peak into a crash.
  setFlagsFromString("--heap-growing-percent=50");
}

// The browser's clock and time zone.
import { useEffect, useState } from "react";

/** A number that grows every `ms` milliseconds. */
export function useTick(ms) {
  const [tick, setTick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTick((count) => count + 1), ms);
    return () => clearInterval(timer);
  }, [ms]);
  return tick;
}

/** `options` are those of Intl.DateTimeFormat. */
export const localTime = (moment, options) => (moment ? new Date(moment).toLocaleString(undefined, options) : "");

// Numbers, times and lists as text.

export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

export const formatCount = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const formatList = (items) => new Intl.ListFormat("en-GB").format(items);

export const formatTime = (unixS, timeStyle = "short") =>
  new Date(1000 * unixS).toLocaleTimeString([], { timeStyle });

export const formatDateTime = (unixS) =>
  new Date(1000 * unixS).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function formatDuration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  const minutes = Math.round(seconds / 60);
  return minutes < 60 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** `living_room` gives "Living room", which can wrap between its words. */
export const formatRoom = (name) => name[0].toUpperCase() + name.slice(1).replace(/[_-]+/g, " ");

// WebSockets that come back by themselves. Unlike event streams, they are not limited to six a host.
import Socket from "partysocket/ws";
import { useEffect } from "react";
import { getJson } from "./fetching.js";
import { tell } from "./news.js";
import { setView } from "./view.js";

const RETRY = { minReconnectionDelay: 250, maxReconnectionDelay: 2000, minUptime: 2000 };

/** `path` is asked anew for each attempt. Returns the function that hangs up. */
export function listen(path, onMessage, onDrop) {
  const socket = new Socket(() => location.origin.replace("http", "ws") + path(), [], RETRY);
  socket.onmessage = ({ data }) => onMessage(JSON.parse(data));
  socket.onclose = onDrop;
  // A socket may not notice for minutes that the network has gone. A server on this machine is still there.
  const check = () => fetch("/api/health").catch(() => socket.onclose && socket.reconnect());
  addEventListener("offline", check);
  return () => {
    removeEventListener("offline", check);
    socket.onmessage = socket.onclose = null;
    socket.close();
  };
}

/** Keeps the view values `changes`, which grows when the user's history or inbox changes, `approvals` and `offline`. */
export function Activity() {
  useEffect(() => {
    const changed = ({ news, approvals }) => {
      tell(news);
      setView("approvals", approvals);
      setView("offline", false);
      setView("changes", performance.now());
    };
    const dropped = () => {
      setView("offline", true);
      // A browser does not say why a socket was refused; this finds out whether the sign-in has ended.
      getJson("/api/me").catch(() => {});
    };
    return listen(() => "/api/activity", changed, dropped);
  }, []);
  return null;
}

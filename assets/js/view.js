// What only this tab cares about, and the few DOM calls that a handler cannot make from the server.
import { useEffect } from "react";
import { create } from "zustand";

const useValues = create(() => ({}));

export const useView = (name, fallback) => useValues((values) => values[name]) ?? fallback;
export const setView = (name, value) => useValues.setState({ [name]: value });

export function Watch({ value, onChange }) {
  useEffect(() => {
    if (value) onChange(value);
  }, [JSON.stringify(value)]);
  return null;
}

export const openDialog = (id) => document.getElementById(id).showModal();
export const closeDialog = (id) => document.getElementById(id).close();
export const leaveFor = (url) => location.assign(url);
export const closeMenu = (id) => document.getElementById(id).hidePopover();

import { useEffect, useLayoutEffect, useState } from "preact/hooks";

export type Theme = "light" | "dark";

export interface Theming {
  theme: Theme;
  toggle(): void;
}

const KEY = "turnkeeper.theme";
const DARK = "(prefers-color-scheme: dark)";

/** Follows the system, until the reader picks the other theme. */
export function useTheme(): Theming {
  const [system, setSystem] = useState(systemTheme);
  const [chosen, setChosen] = useState(() => localStorage.getItem(KEY) as Theme | null);
  const theme = chosen ?? system;
  useEffect(() => {
    const media = matchMedia(DARK);
    media.onchange = () => setSystem(systemTheme());
    return () => {
      media.onchange = null;
    };
  }, []);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = theme;
  }, [theme]);

  const toggle = (): void => {
    const other = theme === "dark" ? "light" : "dark";
    if (other === system) localStorage.removeItem(KEY);
    else localStorage.setItem(KEY, other);
    setChosen(other === system ? null : other);
  };
  return { theme, toggle };
}

function systemTheme(): Theme {
  return matchMedia(DARK).matches ? "dark" : "light";
}

// A row of tabs, which the arrow keys move along.

import { byId } from "./dom.js";

export class Tabs {
  constructor(list, onChange) {
    this.tabs = [...list.children];
    this.key = `branchwise.${list.id}`;
    this.tabs.forEach((tab, place) => {
      tab.onclick = () => this.show(tab.getAttribute("aria-controls"));
      tab.onkeydown = ({ key }) => {
        const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
        const next = step && this.tabs.at((place + step) % this.tabs.length);
        next?.focus();
        next?.click();
      };
    });
    this.show(sessionStorage.getItem(this.key) ?? this.tabs[0].getAttribute("aria-controls"));
    this.onChange = onChange;
  }

  show(id) {
    if (id === this.shown) return;
    this.shown = id;
    sessionStorage.setItem(this.key, id);
    for (const tab of this.tabs) {
      const panel = byId(tab.getAttribute("aria-controls"));
      panel.hidden = panel.id !== id;
      tab.setAttribute("aria-selected", !panel.hidden);
      tab.tabIndex = panel.hidden ? -1 : 0;
    }
    this.onChange?.(id);
  }
}

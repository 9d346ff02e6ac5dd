// What the charts share, as settings for uPlot.

import { byId } from "./dom.js";
import { percent } from "./words.js";

export const FONT = '12px system-ui, "Liberation Sans", sans-serif';
export const NO_POINTS = { show: false };
const LETTER_PIXELS = 8; // a little more than a digit of FONT

export const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
export const share = (_, value) => (value == null ? "" : percent(value));
export const upTo = (highest) => [0, Math.min(1, (highest || 0.01) * 1.1)];

export const axis = (more) => ({
  stroke: colour("quiet"), font: FONT, ticks: { show: false },
  grid: { stroke: colour("line"), width: 1 }, ...more,
});

// As wide as its labels, which are long for a rare class.
export const shareAxis = () => axis({
  values: (_, ticks) => ticks.map((tick) => tick.toLocaleString("en", { style: "percent", maximumSignificantDigits: 6 })),
  size: (_, labels) => 14 + LETTER_PIXELS * Math.max(3, ...(labels ?? []).map((label) => label.length)),
});

export class Chart {
  constructor(id, height) {
    this.box = byId(id);
    this.height = height;
    new ResizeObserver(() => {
      if (this.plot && this.plot.width !== this.box.clientWidth) this.plot.setSize(this.size());
    }).observe(this.box);
  }

  size() {
    const width = this.box.clientWidth;
    return { width, height: Math.min(this.height, Math.max(200, width * 0.62)) };
  }

  // New data for the same subject keeps the series that the reader has hidden.
  show(subject, options, data) {
    const key = JSON.stringify([subject, colour("text")]);
    if (this.plot && key === this.key) {
      if (data !== this.data) this.plot.setData(this.data = data);
      return;
    }
    this.clear();
    this.key = key;
    this.data = data;
    this.plot = new uPlot({ ...this.size(), ...options }, data, this.box);
  }

  clear() {
    this.plot?.destroy();
    this.plot = null;
  }
}

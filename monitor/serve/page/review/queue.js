// The events that this tab has in hand, and the answers that it can undo.

import * as outbox from "./outbox.js";

// Enough in hand to go on through a short outage, and few enough to leave others their share.
const FEWEST_IN_HAND = 2;
const MOST_IN_HAND = 10;
const SHARE_IN_HAND = 1 / 3;

export class Queue {
  events = [];
  answered = []; // { event, answer }, oldest first
  #touched = new Set(); // The ids that were answered since events were last asked for.
  #clockOffset = 0;
  #lastStamp = 0;

  // `asked` is the class that a multi-label monitor's events are judged for.
  constructor(monitor, asked) {
    this.monitor = monitor;
    this.asked = asked ?? undefined;
  }

  get unsent() {
    return outbox.unsent().filter((row) => row.monitor === this.monitor && row.class === this.asked);
  }

  get current() {
    return this.events[0];
  }

  // Call it just before asking for events: it gives how many to ask for.
  beginRefill(waiting = 0) {
    this.#touched.clear();
    return Math.min(MOST_IN_HAND, Math.max(FEWEST_IN_HAND, Math.ceil(waiting * SHARE_IN_HAND)));
  }

  // The event on the screen stays, whatever has become of it, or a key could hit its successor.
  refill(audit) {
    this.#clockOffset = Date.parse(audit.now) - Date.now();
    const kept = this.events.filter((event, place) => place === 0 || event.undone);
    const unsent = this.unsent.filter((row) => !row.withdraw);
    const taken = new Set([...this.#touched, ...[...kept, ...unsent].map(({ id }) => id)]);
    this.events = [...kept, ...audit.events.filter(({ id }) => !taken.has(id))];
  }

  // `answer` is { label } or { cannot_tell: true }.
  answer(answer, reviewer) {
    const event = this.events.shift();
    this.answered.push({ event, answer });
    this.#record(event, answer, reviewer);
  }

  undo(reviewer) {
    const { event } = this.answered.pop();
    this.events = [{ ...event, undone: true }, ...this.events.filter(({ id }) => id !== event.id)];
    this.#record(event, { withdraw: true }, reviewer);
  }

  // The time is the daemon's and never repeats, so a post that arrives late cannot undo a later one.
  #record({ id }, answer, reviewer) {
    this.#touched.add(id);
    this.#lastStamp = Math.max(this.#lastStamp + 1, Date.now() + this.#clockOffset);
    outbox.keep({ monitor: this.monitor, class: this.asked, id, ...answer, reviewer, labelled_at: new Date(this.#lastStamp).toISOString() });
  }
}

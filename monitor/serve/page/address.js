// The address holds every choice, so a view can be shared and the back button works.

let assumed = null;

export const address = () => new URLSearchParams(location.hash.slice(1));

// A choice that is null is left out.
export const linkTo = (choices) =>
  `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value != null))}`;

// Links name the monitor that is shown, or they would lead to another once the first one changes.
export function assumeMonitor(name) {
  assumed = name;
}

export const linkWith = (changes) => linkTo({ monitor: assumed, ...Object.fromEntries(address()), ...changes });

export function choose(changes) {
  location.hash = linkWith(changes);
}

// The address holds every choice, so a view can be shared and the back button works.

export const address = () => new URLSearchParams(location.hash.slice(1));

// A choice that is null is left out.
export const linkTo = (choices) =>
  `#${new URLSearchParams(Object.entries(choices).filter(([, value]) => value != null))}`;

export const linkWith = (changes) => linkTo({ ...Object.fromEntries(address()), ...changes });

export function choose(changes) {
  location.hash = linkWith(changes);
}

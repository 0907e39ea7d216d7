// What a search finds: anything that the page shows beside a function's name, too.

import { KIND_NAMES, placeOf } from './text.js';

/**
 * A search is one or more texts, divided by `|`, any of which may be found.
 * @param {Data} data
 * @param {string} search
 * @returns {Search | null}
 */
export function searchOf(data, search) {
  const texts = search.split('|').map((text) => text.trim().toLowerCase());
  const wanted = texts.filter(Boolean);
  if (wanted.length === 0) return null;
  /** @param {string} text */
  const finds = (text) => wanted.some((part) => text.toLowerCase().includes(part));
  // Every file of a project has the project's directory in its path, so a plain word ignores that.
  const paths = wanted.filter((part) => part.includes('/'));
  const funcs = data.funcs.map((func) => {
    const path = func.file === null ? '' : data.files[func.file].path.toLowerCase();
    const gem = func.package === null ? '' : data.origins[func.package].name;
    return (
      finds(`${func.name}\n${placeOf(data, func)}\n${gem}`) ||
      paths.some((part) => path.includes(part)) ||
      wanted.includes(KIND_NAMES[func.kind].toLowerCase())
    );
  });
  return { finds, funcs };
}

// Checks that the page can be read at each width, and in each colour scheme.

import assert from 'node:assert/strict';
import { go, resize } from './steps.js';

const TABS = ['overview', 'flame', 'timeline', 'functions', 'origins', 'endpoints'];

/** Runs in the page: the lowest contrast of the flame graph's labels, as WCAG defines it. */
function lowestContrast() {
  const context = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  function luminance(colour) {
    context.fillStyle = colour;
    context.fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data].map((byte) =>
      byte <= 10 ? byte / 255 / 12.92 : ((byte / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  }
  const contrasts = [...document.querySelectorAll('.flame div')].map((box) => {
    const { color, backgroundColor, opacity } = getComputedStyle(box);
    const ratio = luminance(color) / luminance(backgroundColor);
    return Math.max(ratio, 1 / ratio) * opacity;
  });
  return Math.min(...contrasts);
}

export async function fitsEachWidth(page, tabs, choices) {
  for (const width of [375, 960, 1280]) {
    await resize(page, width);
    for (const tab of tabs) {
      await go(page, `#/${tab}?${choices}`);
      const faults = await page.evaluate(() => {
        const all = (selector) => [...document.querySelectorAll(selector)];
        const cut = all('html, td.number, .card').filter(
          (one) => one.clientWidth > 0 && one.scrollWidth > one.clientWidth,
        );
        const narrow = all('td.rest').filter((one) => one.clientWidth < 120);
        return [...cut, ...narrow].map((one) => one.textContent.slice(0, 60));
      });
      assert.deepEqual(faults, [], `${tab} at ${width}`);
    }
  }
}

export const LAYOUT = {
  async 'no width scrolls sideways, or cuts a figure, or hides a name'(page) {
    await fitsEachWidth(page, TABS, 'threads=0,1');
  },

  async "a row's details open beside it or under it, at the hottest line"(page) {
    for (const width of [960, 1280]) {
      await resize(page, width);
      await go(page, `#/functions?rows=${width}`);
      await page.locator('#functions td', { hasText: 'Report#build' }).first().click();
      const [source, line] = [
        await page.locator('.source').boundingBox(),
        await page.locator('.source tr', { hasText: '1.61 s' }).boundingBox(),
      ];
      assert(
        source.y <= line.y && line.y + line.height <= Math.min(source.y + source.height + 1, 720),
        `at ${width}`,
      );
    }
  },

  async 'labels are legible in light and in dark, also during a search'(page) {
    for (const theme of ['light', 'dark']) {
      for (const search of ['', 'Order']) {
        await go(page, `#/flame?theme=${theme}&search=${search}&idle=on`);
        const brightness = await page.evaluate(() =>
          Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)),
        );
        assert.equal(brightness < 50, theme === 'dark');
        const contrast = await page.evaluate(lowestContrast);
        assert(contrast >= 4.5, `${contrast} in ${theme}, with "${search}"`);
      }
    }
  },
};

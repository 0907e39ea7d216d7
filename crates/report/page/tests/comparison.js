// Checks of the page of two profiles. Beside 4000 other samples, `A#price` goes from 1000 to 4000.

import assert from 'node:assert/strict';
import { openTab } from './browser.js';
import { fitsEachWidth } from './layout.js';
import { box, boxes, hasClass, press, textOf } from './steps.js';

export const COMPARISON = {
  'it fits each width': (page) => fitsEachWidth(page, ['overview', 'functions'], 'func=1'),

  async 'a change leads to its function, before and after'(page) {
    assert.match(await textOf(page, '#totals'), /\+60% 5,000 8,000 samples/);
    assert.match(await textOf(page, '#changes tbody'), /^\+150% 20\.0% 50\.0% A#(price|tax)/);
    await page.locator('#changes .link').first().click();
    assert.match(
      await textOf(page, '#details'),
      /Total 20\.0% → 50\.0% \(\+150%\).* Callers 20\.0% → 50\.0%/,
    );
    assert.match(await textOf(page, '#functions'), /40\.0% 25\.0% -15\.0% -15\.0% A#parse/);
  },

  async 'the flame graph has both amounts, and colours only the change'(page) {
    await openTab(page, 'Flame graph');
    assert(await hasClass(box(page, 'A#tax'), 'grown'));
    assert(await hasClass(box(page, 'A#parse'), 'unchanged'));
    await box(page, 'A#price').hover();
    assert.match(await textOf(page, '#tooltip'), /^A#price 20\.0% → 50\.0% \(\+150%\)/);
    await page.fill('#search', 'render');
    await press(page, 'Enter');
    assert.deepEqual(await boxes(page, 1), ['A#render']);
  },
};

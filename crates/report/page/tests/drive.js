// drive.js chromium|firefox DIRECTORY [PATTERN]
// Uses the pages that the end-to-end tests wrote there, as a person would. PATTERN chooses checks.

import { join } from 'node:path';
import { drawn, withBrowser, withReport } from './browser.js';
import { COMPARISON } from './comparison.js';
import { LAYOUT } from './layout.js';
import { SERVER } from './server.js';
import { SHOP, SHOP_WITHOUT_SOURCE } from './shop.js';
import { STATE } from './state.js';
import { go, resize } from './steps.js';

const PAGES = {
  'shop.html': SHOP,
  'plain.html': SHOP_WITHOUT_SOURCE,
  'diff.html': COMPARISON,
  'server.html': { ...SERVER, ...STATE, ...LAYOUT },
};
const [browserName, directory, pattern = ''] = process.argv.slice(2);

/** The address holds all the state, so the checks can share a page. */
async function runAll(page, checks) {
  for (const [name, check] of Object.entries(checks)) {
    if (!name.match(pattern)) continue;
    await go(page, `#/overview?check=${encodeURIComponent(name)}`);
    await page.evaluate(() => document.activeElement.blur());
    await drawn(page);
    await check(page).catch((error) => {
      console.error(`FAILED: ${name}\n${error.stack}`);
      process.exitCode = 1;
    });
    if (page.viewportSize().width !== 1280) await resize(page, 1280);
  }
}

await withBrowser(async (browser) => {
  for (const [file, checks] of Object.entries(PAGES)) {
    await withReport(browser, join(directory, file), (page) => runAll(page, checks));
  }
}, browserName);

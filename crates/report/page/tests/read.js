// read.js html|speedscope|firefox FILE...
// Opens each file in its real reader, and prints what that shows as a line of JSON.

import { execFileSync, spawnSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { amount, functionRows, openTab, withBrowser, withPage, withReport } from './browser.js';

const MODULES = join(import.meta.dirname, '../node_modules');

function readPage(browser, file) {
  return withReport(browser, file, async (page) => {
    const notes = await page.locator('#view .card').allInnerTexts();
    for (const name of await page.locator('#tabs button').allTextContents())
      await openTab(page, name);
    return { functions: await functionRows(page), notes };
  });
}

function readSpeedscope(browser, file) {
  const { profiles } = JSON.parse(readFileSync(file, 'utf8'));
  async function read(page) {
    await page.setInputFiles('#file', file);
    await page.getByText('Sandwich').click();
    const functions = [];
    for (const { name } of profiles) {
      if (profiles.length > 1) await page.getByText(name).first().waitFor();
      await page.getByText('Symbol Name').waitFor({ state: 'attached' });
      // The table fills in over the next frames.
      for (let frame = 0; frame < 3; frame++)
        await page.evaluate(() => new Promise(requestAnimationFrame));
      const cells = await page
        .locator('tr', { hasText: /%\)/ })
        .evaluateAll((rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));
      functions.push(...cells.map(([total, self, name]) => [name, amount(self), amount(total)]));
      await page.keyboard.press('n');
    }
    return { functions, notes: profiles.map(({ name }) => name) };
  }
  const viewer = join(MODULES, 'speedscope/dist/release/index.html');
  return withPage(browser, viewer, read, (url) => url.startsWith('file:'));
}

async function readFirefox(file) {
  const directory = mkdtempSync(join(tmpdir(), 'firefox'));
  const env = {
    ...process.env,
    PROFILER_CLI_SESSION_DIR: directory,
    PROFILER_CLI_NO_SYMBOLICATE: '1',
  };
  const options = { env, encoding: 'utf8' };
  const program = join(MODULES, '@firefox-devtools/profiler-cli/dist/profiler-cli.js');
  const attempt = (...words) => spawnSync(process.execPath, [program, ...words], options);
  const ask = (...words) =>
    JSON.parse(
      execFileSync(process.execPath, [program, ...words, '--session', 'test', '--json'], options),
    );
  try {
    const { status, stderr } = attempt('load', file, '--session', 'test');
    // It waits only half a second for its own daemon.
    if (status !== 0 && !stderr.includes('did not become ready')) throw new Error(stderr);
    for (let tries = 0; status !== 0 && tries < 100; tries++) {
      if (attempt('thread', 'list', '--session', 'test').status === 0) break;
      await setTimeout(200);
    }
    const { threads } = ask('thread', 'list');
    const functions = threads
      .flatMap(
        ({ threadHandle }) =>
          ask('thread', 'functions', '--thread', threadHandle, '--include-idle', '--limit', '0')
            .functions,
      )
      .map(({ nameWithLibrary, selfSamples, totalSamples }) => [
        nameWithLibrary,
        selfSamples,
        totalSamples,
      ]);
    const markers = ask('profile', 'markers', '--limit', '100').markers.map(
      ({ threadName, category, name, start, duration }) =>
        `${threadName}: ${category}: ${name}: ${start}+${duration}`,
    );
    return { functions, notes: [...threads.map(({ name }) => name), ...markers] };
  } finally {
    attempt('stop', 'test');
    rmSync(directory, { recursive: true });
  }
}

async function printEach(read) {
  for (const file of process.argv.slice(3)) console.log(JSON.stringify(await read(file)));
}

const inBrowser = { html: readPage, speedscope: readSpeedscope }[process.argv[2]];
if (inBrowser) await withBrowser((browser) => printEach((file) => inBrowser(browser, file)));
else await printEach(readFirefox);

// node bench/page.mjs [STACKBRAID]
// What it costs to make and to open the page of a large recording, and of one ten times as long.
// It needs GNU time, and what scripts/install-test-tools installs.

import { execFileSync, spawnSync } from 'node:child_process';
import { closeSync, mkdtempSync, openSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { withBrowser, withReport } from '../crates/report/page/tests/browser.js';

const ROOT = join(import.meta.dirname, '..');
const PROGRAM = process.argv[2] ?? join(ROOT, 'target/release/stackbraid');
const SAMPLES = 1_000_000;
const STACKS = 50_000;
const RUNS = 3;

function makeRecording(samples, path) {
  const file = openSync(path, 'w');
  const words = ['run', '--quiet', '--example', 'large_recording', '--', samples, STACKS];
  execFileSync('cargo', words, { cwd: ROOT, stdio: ['ignore', file, 'inherit'] });
  closeSync(file);
}

function makePage(recording, page) {
  const words = ['-f', '%e %U %S %M', PROGRAM, 'report', recording, '--output', page];
  const { status, stderr } = spawnSync('/usr/bin/time', words, { encoding: 'utf8' });
  if (status !== 0) throw new Error(stderr);
  const [seconds, user, system, kibibytes] = stderr.trim().split('\n').at(-1).split(' ').map(Number);
  return { 'make, s': seconds, 'make, CPU s': user + system, 'make, MB': kibibytes * 1.024e-3 };
}

/** Times are the page's own, up to the frame after the one that shows the result. */
function openPage(browser, file) {
  return withReport(browser, file, (page) =>
    page.evaluate(async () => {
      const painted = async () => {
        await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
        return performance.now() / 1e3;
      };
      const opened = await painted();
      document.querySelector('[data-key="flame"]').click();
      return { 'open, s': opened, 'then the flame graph, s': (await painted()) - opened };
    }),
  );
}

function medians(runs) {
  const median = (key) => runs.map((run) => run[key]).sort((a, b) => a - b)[runs.length >> 1];
  return Object.fromEntries(Object.keys(runs[0]).map((key) => [key, median(key)]));
}

const directory = mkdtempSync(join(tmpdir(), 'page'));
const [recording, page] = ['large.braid', 'large.html'].map((name) => join(directory, name));
const results = [];
try {
  await withBrowser(async (browser) => {
    for (const samples of [SAMPLES, 10 * SAMPLES]) {
      makeRecording(samples, recording);
      const runs = [];
      while (runs.length < RUNS) {
        const made = { ...makePage(recording, page), 'page, MB': statSync(page).size / 1e6 };
        runs.push({ ...made, ...(await openPage(browser, page)) });
      }
      results.push(medians(runs));
    }
  });
} finally {
  rmSync(directory, { recursive: true });
}
const [one, ten] = results;
const rounded = (value) => Number(value.toFixed(2));
const row = (key) => ({
  [`${SAMPLES} samples`]: rounded(one[key]),
  'ten times as many': rounded(ten[key]),
  ratio: rounded(ten[key] / one[key]),
});
console.table(Object.fromEntries(Object.keys(one).map((key) => [key, row(key)])));

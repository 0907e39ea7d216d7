//! The HTML report, driven in a browser.

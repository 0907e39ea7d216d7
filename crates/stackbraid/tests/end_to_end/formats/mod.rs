//! The ecosystem's formats, each opened by its real reader.

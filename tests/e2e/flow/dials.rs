//! Each dial, turned.

//! An extension's page. Its frame has no cookie, so the address of its files is their proof.

use std::path::Path;
use std::sync::LazyLock;

use super::{Extension, contents};
use crate::text::Digest;

/// No address outlives the daemon.
static SALT: LazyLock<Option<String>> = LazyLock::new(|| crate::secret::generate().ok());

impl Extension {
    /// `None` unless it is on. It changes with the files.
    pub fn page_key(&self) -> Option<String> {
        let request = self.request.as_ref().filter(|_| self.standing.is_on() && self.has_page)?;
        Some(Digest::of(format!("{} {} {}", SALT.as_ref()?, self.key, request.digest().0)).0)
    }

    pub fn page_name(&self) -> Option<&str> {
        Path::new(self.manifest.page.as_ref()?).file_name()?.to_str()
    }

    /// A file in the folder of its page, as it was allowed.
    pub fn page_file(&self, key: &str, name: &str) -> Option<Vec<u8>> {
        // Compared as digests, so that the time that this takes says nothing of the key.
        self.page_key().filter(|own| {
            Digest::of(own) == Digest::of(key)
                && !name.split('/').any(|part| part.starts_with('.') || part == "extension.json")
        })?;
        contents::read(
            self.request.as_ref()?,
            &Path::new(self.manifest.page.as_ref()?).parent()?.join(name),
        )
    }
}

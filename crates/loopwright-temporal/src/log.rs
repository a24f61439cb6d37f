//! A run's events in the store.
//!
//! An activity stores its events as a page, which also says what came before. The workflow decides which events count
//! and in what order, so it keeps the latest page's name and the few entries since. That never grows with the run.

use std::collections::HashMap;

use anyhow::{Context, Result};
use loopwright::Record;
use serde::{Deserialize, Serialize};

use crate::Store;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    /// A page's name, and a place among its events.
    Stored(String, usize),
    /// An event that the workflow made itself.
    Inline(Box<Record>),
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Position {
    /// A page whose own position holds the first `paged` entries.
    page: Option<String>,
    #[serde(alias = "settled")]
    paged: usize,
    pub latest: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub after: Position,
    pub records: Vec<Record>,
    /// The folder of the worker that wrote it. Paths in its events start with that.
    pub home: String,
    /// The big results that were new in the spill folder.
    #[serde(alias = "shelved")]
    pub spilled: Vec<String>,
}

impl Position {
    pub fn len(&self) -> usize {
        self.paged + self.latest.len()
    }

    /// Leaves the first `count` entries to the page that was written after them.
    pub fn move_to_page(&mut self, page: &str, count: usize) {
        if count >= self.paged {
            self.latest.drain(..count - self.paged);
            (self.page, self.paged) = (Some(page.to_owned()), count);
        }
    }
}

/// Reads a log, with its paths as they are on one worker.
pub struct Reader<'a> {
    store: &'a Store,
    /// By default, that of the first page that is read.
    home: Option<String>,
    pages: HashMap<String, Page>,
}

impl<'a> Reader<'a> {
    pub fn new(store: &'a Store, home: Option<String>) -> Self {
        Self { store, home, pages: HashMap::new() }
    }

    async fn page(&mut self, name: &str) -> Result<&Page> {
        if !self.pages.contains_key(name) {
            let mut page: Page = self.store.load(name).await?;
            let home = self.home.get_or_insert_with(|| page.home.clone());
            if *home != page.home {
                let [theirs, ours] =
                    [&page.home, home].map(|home| serde_json::json!(home).to_string().replace('"', "") + "/");
                page.records = serde_json::from_str(&serde_json::to_string(&page.records)?.replace(&theirs, &ours))?;
            }
            self.pages.insert(name.to_owned(), page);
        }
        Ok(&self.pages[name])
    }

    /// The entries from the place `first` up to `end`.
    pub async fn entries(&mut self, first: usize, end: &Position) -> Result<Vec<Entry>> {
        let (mut backwards, mut position) = (Vec::new(), end.clone());
        loop {
            backwards.extend(position.latest.into_iter().skip(first.saturating_sub(position.paged)).rev());
            match position.page.filter(|_| position.paged > first) {
                Some(name) => position = self.page(&name).await?.after.clone(),
                None => return Ok(backwards.into_iter().rev().collect()),
            }
        }
    }

    pub async fn record(&mut self, entry: &Entry) -> Result<Record> {
        match entry {
            Entry::Inline(record) => Ok(Record::clone(record)),
            Entry::Stored(page, place) => {
                self.page(page).await?.records.get(*place).cloned().context("a page is damaged")
            }
        }
    }

    pub async fn records(&mut self, end: &Position) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for entry in self.entries(0, end).await? {
            records.push(self.record(&entry).await?);
        }
        Ok(records)
    }

    /// The big results that the pages so far name.
    pub fn spilled(&self) -> Vec<String> {
        self.pages.values().flat_map(|page| page.spilled.clone()).collect()
    }
}

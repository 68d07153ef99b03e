//! Reading what kernels leave in the page: their faults and their printed lines.

use std::sync::Arc;

use kernmill_compiler::arguments::double_word;
use kernmill_compiler::arguments::page;
use kernmill_compiler::ir::Report;
use kernmill_lang::abi::note::Render;
use kernmill_lang::data::Reader;

use super::ledger::{FaultRecord, ReportSlot};
use crate::support::caller::{self, Line};
use crate::{Error, ErrorKind};

/// What a kernel that needs the page leaves in it.
#[derive(Clone)]
pub struct Reports {
    pub reporter: Arc<Reporter>,
    pub can_fault: bool,
    pub prints: bool,
    /// The line on whose behalf the launch was recorded.
    pub caller: Option<Line>,
}

impl Reports {
    /// For a launch that is being written down, and will run when its caller has long returned.
    pub fn recorded(&self) -> Self {
        Self { caller: caller::entered(), ..self.clone() }
    }

    pub fn record(&self, slot: Option<ReportSlot>) -> Option<FaultRecord> {
        let ReportSlot { index, ticket, .. } = slot.filter(|_| self.can_fault)?;
        let caller = self.caller.or_else(caller::entered);
        Some(FaultRecord { reporter: self.reporter.clone(), slot: index, ticket, caller })
    }

    pub fn printer(&self) -> Option<Arc<Reporter>> {
        self.prints.then(|| self.reporter.clone())
    }
}

/// The host's half of one compiled kernel's reports.
pub struct Reporter {
    pub kernel: &'static str,
    pub device: String,
    pub rank: usize,
    pub reports: Vec<Report>,
}

impl Reporter {
    /// The fault in `slot`, if the launch with this `ticket` left one there.
    pub fn fault(&self, slot: &[u32], ticket: u32, caller: Option<Line>) -> Option<Error> {
        let Report { title, detail, position } =
            self.reports.get(slot[page::REPORT] as usize).filter(|_| slot[0] == ticket)?;
        let detail =
            detail.map_or(String::new(), |render| format!(": {}", rendered(render, &slot[page::DETAIL..])));
        let thread: Vec<_> = (0..self.rank).map(|axis| double_word(slot, page::THREAD + 2 * axis)).collect();
        let position = caller::shown(position, caller);
        let message = format!(
            "{title} in kernel `{}` on {}{detail}\n  --> {position}, thread {thread:?}",
            self.kernel, self.device
        );
        Some(Error::new(ErrorKind::Fault, message))
    }

    /// The text in `log`, which starts at the cursor.
    pub fn printed(&self, log: &[u32]) -> String {
        let asked = log[0] as usize;
        let entries = &log[page::PRINTED - page::PRINT_CURSOR..];
        let mut text = String::new();
        let mut rest = &entries[..asked.min(entries.len())];
        while let [report, len, after @ ..] = rest
            && let Some((words, after)) = after.split_at_checked(*len as usize)
        {
            text.extend(
                self.reports
                    .get(*report as usize)
                    .and_then(|report| report.detail)
                    .map(|render| rendered(render, words)),
            );
            rest = after;
        }
        if asked > entries.len() {
            text += &format!(
                "[kernel `{}` printed more than one launch may; the rest was dropped]\n",
                self.kernel
            );
        }
        text
    }
}

/// Formatting runs the user's code, and a panic here would come again at every later wait.
fn rendered(render: Render, words: &[u32]) -> String {
    std::panic::catch_unwind(|| render(&mut Reader(words)))
        .unwrap_or_else(|_| "[formatting this panicked]\n".into())
}

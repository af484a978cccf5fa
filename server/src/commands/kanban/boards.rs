//! `ekiden kanban boards`.

use std::path::PathBuf;

use clap::Subcommand;
use ekiden_schemas::{
    BoardName,
    admin::{self, CreateBoard, ListBoards, RemoveBoard, SwitchBoard},
};

use crate::{
    Result,
    commands::{
        cells,
        console::Console,
        output::{Output, Tone},
        table::{Cell, Table},
    },
};

#[derive(Subcommand)]
pub(crate) enum Boards {
    /// List the boards, with a star at the current one (the default)
    #[command(alias = "ls")]
    List {
        /// Those that were put away too
        #[arg(long)]
        all: bool,
    },
    /// Make a board, change one, or bring back one that was removed
    #[command(alias = "new")]
    Create {
        /// Letters, digits, - and _
        slug: BoardName,
        /// A name to display
        #[arg(long)]
        name: Option<String>,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// The folder or repository in which its cards work
        #[arg(long, value_name = "DIR")]
        default_workdir: Option<PathBuf>,
        /// Switch to it too
        #[arg(long)]
        switch: bool,
        /// Hermes's scripts give these, and boards have neither
        #[arg(long = "icon", alias = "color", hide = true)]
        _looks: Vec<String>,
    },
    /// Point this repository, or all that lies outside one, at a board
    #[command(alias = "use")]
    Switch {
        /// The board
        slug: BoardName,
    },
    /// Put a board away
    #[command(alias = "remove")]
    Rm {
        /// The board
        slug: BoardName,
        /// Delete its cards, runs and memory for good
        #[arg(long)]
        delete: bool,
    },
}

pub(super) fn init(console: &mut Console) -> Result<()> {
    let place = cells::optional(console.session.home_folder().map(|home| format!(", in {}", home.display())));
    console.call_and_report(&CreateBoard::default(), |out, board| {
        out.line(format!("The board {} is ready{place}.", board.board));
        out.note("`ekiden kanban create TITLE` adds a card.");
    })
}

impl Boards {
    pub(super) fn run(self, console: &mut Console) -> Result<()> {
        match self {
            Self::List { all } => console.call_and_report(&ListBoards { include_hidden: Some(all) }, show),
            Self::Create { slug, name, description, default_workdir: folder, switch, .. } => {
                let mut board = console.call(&CreateBoard { board: Some(slug.clone()), name, description, folder })?;
                if switch {
                    board = console.call(&SwitchBoard { board: slug })?;
                }
                let state = if switch { "is now the board here" } else { "is ready" };
                console.out.report(&board, |out| out.line(format!("The board {} {state}.", board.board)));
                Ok(())
            }
            Self::Switch { slug } => console.call_and_report(&SwitchBoard { board: slug }, |out, board| {
                out.line(format!("The board here is now {}.", board.board));
            }),
            Self::Rm { slug, delete } => {
                let said = if delete {
                    format!("Deleted {slug}.")
                } else {
                    format!("Put {slug} away. `ekiden kanban boards create {slug}` brings it back.")
                };
                console.call_and_report(&RemoveBoard { board: slug, delete: Some(delete) }, |out, _| out.line(said))
            }
        }
    }
}

fn show(out: &mut Output, listed: &admin::Boards) {
    let mut table = Table::new(&["", "board", "name", "cards", "", "folder"]);
    for board in &listed.boards {
        table.row([
            if board.board == listed.current { "*" } else { "" }.into(),
            (&board.board).into(),
            cells::optional(board.name.as_ref()).into(),
            board.counts.values().sum::<u64>().into(),
            Cell::new(
                Tone::Warn,
                cells::optional(board.hidden.then_some("put away").or(board.paused.then_some("paused"))),
            ),
            cells::optional(board.folder.as_ref().map(|folder| folder.display())).into(),
        ]);
    }
    out.table(table);
    if listed.boards.iter().all(|board| board.board != listed.current) {
        out.note(format!("This repository gets the board {} with its first card.", listed.current));
    }
}

//! Splitting a shell command line into simple commands.
//!
//! Word splitters lose the difference between `;` and `';'`, and a full grammar would have to be judged in full. This
//! reads the plain part of the language, in which every word is known before anything runs, and refuses the rest.

use std::{iter::Peekable, mem, str::Chars};

/// The simple commands of a line, or what in it cannot be judged.
pub(super) fn parse(line: &str) -> Result<Vec<Command>, Unsupported> {
    let mut parser = Parser::new(line, true);
    parser.run()?;
    Ok(parser.done)
}

/// The simple commands that can be made out in any line, those in parentheses and substitutions too. A variable stays
/// as it was written.
pub(super) fn skim(line: &str) -> Vec<Command> {
    let mut parser = Parser::new(line, false);
    // What it cannot read is skipped.
    while parser.run().is_err() && parser.rest.peek().is_some() {
        parser.rest.next_if(|c| "()`&".contains(*c));
        parser.finish(Joint::Sequence);
    }
    parser.finish(Joint::Sequence);
    parser.done
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Command {
    pub(super) after: Joint,
    pub(super) words: Vec<Word>,
    /// Files that are redirected in, and out.
    pub(super) reads: Vec<Word>,
    pub(super) writes: Vec<Word>,
}

/// How a command is joined to the one before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Joint {
    /// `;`, a new line, or nothing.
    #[default]
    Sequence,
    And,
    Or,
    Pipe,
}

/// A word without its quotes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Word {
    pub(super) text: String,
    /// Whether the shell will match it against file names.
    pub(super) glob: bool,
}

/// A construct, named for the model.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Unsupported(pub(super) &'static str);

const SUBSTITUTION: Unsupported = Unsupported("substitution with `$` or backticks");
const UNFINISHED: Unsupported = Unsupported("an unfinished quote or redirection");

struct Parser<'a> {
    rest: Peekable<Chars<'a>>,
    done: Vec<Command>,
    command: Command,
    /// Here-documents that begin on the next line.
    documents: Vec<Document>,
    /// Whether a word that is not known before the line runs is refused.
    is_strict: bool,
}

struct Document {
    end: String,
    literal: bool,
}

impl<'a> Parser<'a> {
    fn new(line: &'a str, is_strict: bool) -> Self {
        Self {
            rest: line.chars().peekable(),
            done: Vec::new(),
            command: Command::default(),
            documents: Vec::new(),
            is_strict,
        }
    }

    fn run(&mut self) -> Result<(), Unsupported> {
        loop {
            self.skip_blanks();
            if self.eat('#') {
                while self.rest.next_if(|c| *c != '\n').is_some() {}
            } else if self.eat('\n') {
                self.skip_documents()?;
                self.finish(Joint::Sequence);
            } else if self.eat(';') {
                self.finish(Joint::Sequence);
            } else if self.eat('|') {
                let joint = if self.eat('|') { Joint::Or } else { Joint::Pipe };
                self.finish(joint);
            } else if self.eat('&') {
                if self.eat('&') {
                    self.finish(Joint::And);
                } else if self.eat('>') {
                    self.redirect_out()?;
                    // To a POSIX shell `a &>file b` is two commands.
                    self.skip_blanks();
                    if self.rest.peek().is_some_and(|c| !";|&\n".contains(*c)) {
                        return Err(Unsupported("words after `&>`"));
                    }
                } else {
                    return Err(Unsupported("a background command"));
                }
            } else if self.eat('>') {
                self.redirect_out()?;
            } else if self.eat('<') {
                self.redirect_in()?;
            } else if self.rest.peek().is_some() {
                let (word, quoted) = self.word()?;
                let is_descriptor = matches!(word.text.as_bytes(), [b'0'..=b'9']) && !quoted;
                if !(is_descriptor && matches!(self.rest.peek(), Some('<' | '>'))) {
                    self.command.words.push(word);
                }
            } else {
                self.finish(Joint::Sequence);
                return Ok(());
            }
        }
    }

    /// Ends the command, unless there is none yet: a line may break after `&&` or `|`.
    fn finish(&mut self, next: Joint) {
        let Command { words, reads, writes, .. } = &self.command;
        if words.len() + reads.len() + writes.len() > 0 {
            self.done.push(mem::replace(&mut self.command, Command { after: next, ..Command::default() }));
        }
    }

    fn redirect_out(&mut self) -> Result<(), Unsupported> {
        let duplicates = !self.eat('>') && self.eat('&');
        let (target, _) = self.word()?;
        if !(duplicates && matches!(target.text.as_str(), "1" | "2" | "-")) {
            self.command.writes.push(target);
        }
        Ok(())
    }

    fn redirect_in(&mut self) -> Result<(), Unsupported> {
        if !self.eat('<') {
            let (source, _) = self.word()?;
            self.command.reads.push(source);
        } else if self.eat('<') {
            self.word()?;
        } else if self.eat('-') {
            return Err(Unsupported("`<<-`"));
        } else {
            let (end, literal) = self.word()?;
            self.documents.push(Document { end: end.text, literal });
        }
        Ok(())
    }

    fn skip_documents(&mut self) -> Result<(), Unsupported> {
        for Document { end, literal } in mem::take(&mut self.documents) {
            while self.rest.peek().is_some() {
                let line: String = self.rest.by_ref().take_while(|c| *c != '\n').collect();
                if line == end {
                    break;
                } else if self.is_strict && !literal && line.contains(['$', '`', '\\']) {
                    return Err(SUBSTITUTION);
                }
            }
        }
        Ok(())
    }

    /// The next word, and whether any of it was quoted.
    fn word(&mut self) -> Result<(Word, bool), Unsupported> {
        self.skip_blanks();
        // `bare` is the unquoted characters, which alone can be special.
        let (mut text, mut bare, mut quoted) = (String::new(), String::new(), false);
        let ends = if self.is_strict { " \t\n;&|<>" } else { " \t\n;&|<>()`" };
        while let Some(c) = self.rest.next_if(|c| !ends.contains(*c)) {
            match c {
                '(' | ')' => return Err(Unsupported("parentheses")),
                '\'' | '"' => {
                    quoted = true;
                    self.quotation(c, &mut text)?;
                }
                '\\' if self.eat('\n') => {}
                '\\' => {
                    quoted = true;
                    text.push(self.rest.next().ok_or(UNFINISHED)?);
                }
                '$' | '`' => self.expansion(c, false, &mut text)?,
                _ => {
                    bare.push(c);
                    text.push(c);
                }
            }
        }
        if text.is_empty() && !quoted {
            return Err(UNFINISHED);
        }
        let braced = bare.split_once('{').and_then(|(_, rest)| rest.rsplit_once('}'));
        if self.is_strict && braced.is_some_and(|(inside, _)| inside.contains(',') || inside.contains("..")) {
            return Err(Unsupported("brace expansion"));
        }
        let glob = bare.contains(['*', '?']) || (bare.contains('[') && bare.contains(']'));
        Ok((Word { text, glob }, quoted))
    }

    fn quotation(&mut self, mark: char, text: &mut String) -> Result<(), Unsupported> {
        loop {
            match self.rest.next().ok_or(UNFINISHED)? {
                c if c == mark => return Ok(()),
                c if mark == '\'' => text.push(c),
                '\\' if self.eat('\n') => {}
                '\\' => text.push(self.rest.next_if(|c| "$`\"\\".contains(*c)).unwrap_or('\\')),
                c @ ('$' | '`') => self.expansion(c, true, text)?,
                c => text.push(c),
            }
        }
    }

    /// Lets through `$?`, which is a number, and a `$` that begins nothing, as in `grep "end$"`.
    fn expansion(&mut self, first: char, in_quotes: bool, text: &mut String) -> Result<(), Unsupported> {
        let inert = |next: &char| " \t\n|".contains(*next) || (in_quotes && "\")".contains(*next));
        if !self.is_strict {
            text.push(first);
        } else if first == '$' && self.eat('?') {
            text.push('0');
        } else if first == '$' && self.rest.peek().is_none_or(inert) {
            text.push('$');
        } else {
            return Err(SUBSTITUTION);
        }
        Ok(())
    }

    fn skip_blanks(&mut self) {
        loop {
            if self.rest.clone().take(2).eq(['\\', '\n']) {
                self.rest.nth(1);
            } else if !self.eat(' ') && !self.eat('\t') {
                return;
            }
        }
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.rest.next_if_eq(&wanted).is_some()
    }
}

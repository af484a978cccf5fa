//! Reads which modules of a crate name which others. Unit tests at the foot of a file are left out.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use syn::{UseTree, visit::Visit};

/// From the top of the crate down.
pub(crate) type ModulePath = Vec<String>;

#[derive(Default)]
pub(crate) struct Crate {
    modules: BTreeMap<ModulePath, Module>,
}

#[derive(Default)]
struct Module {
    is_folder: bool,
    /// Every path that it holds, as written.
    paths: Vec<ModulePath>,
    /// The paths of its `use` items alone.
    imported: Vec<ModulePath>,
}

pub(crate) fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

impl Crate {
    pub(crate) fn in_workspace(name: &str) -> Self {
        Self::read(&workspace().join(name).join("src"))
    }

    pub(crate) fn read(src: &Path) -> Self {
        let mut found = Self::default();
        found.read_folder(src, &[]);
        found
    }

    fn read_folder(&mut self, folder: &Path, above: &[String]) {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.file_stem().unwrap().to_string_lossy().into_owned();
            let is_own = name == "mod" || name == "lib";
            let module_path = if is_own { above.to_vec() } else { [above, &[name]].concat() };
            if path.is_dir() {
                self.read_folder(&path, &module_path);
            } else if path.extension().is_some_and(|extension| extension == "rs") {
                let mut module = Module { is_folder: is_own, ..Module::default() };
                module.visit_file(&syn::parse_file(&fs::read_to_string(path).unwrap()).unwrap());
                self.modules.insert(module_path, module);
            }
        }
    }

    pub(crate) fn is_folder(&self, module: &ModulePath) -> bool {
        self.modules.get(module).is_some_and(|module| module.is_folder)
    }

    /// Each path as it is written, with the module that holds it.
    pub(crate) fn paths(&self) -> impl Iterator<Item = (&ModulePath, &ModulePath)> {
        self.modules.iter().flat_map(|(name, module)| module.paths.iter().map(move |path| (name, path)))
    }

    /// Each module, with each module of this crate that defines something that it names.
    pub(crate) fn imports(&self) -> impl Iterator<Item = (&ModulePath, ModulePath)> {
        self.paths().filter_map(|(module, path)| Some((module, self.resolve(module, path)?)))
    }

    /// None for a path into another crate.
    fn resolve(&self, from: &ModulePath, path: &[String]) -> Option<ModulePath> {
        let mut module = from.clone();
        for (index, part) in path.iter().enumerate() {
            match part.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.modules.contains_key(&[&module[..], std::slice::from_ref(part)].concat()) => {
                    module.push(part.clone());
                }
                _ if index == 0 => return None,
                _ => {
                    let re_export = self.modules.get(&module)?.imported.iter().find(|path| path.last() == Some(part));
                    return re_export.and_then(|path| self.resolve(&module, path)).or(Some(module));
                }
            }
        }
        Some(module)
    }
}

impl Module {
    fn add_use(&mut self, above: &[String], tree: &UseTree) {
        let below = |name: &syn::Ident| [above, &[name.to_string()]].concat();
        let path = match tree {
            UseTree::Path(path) => return self.add_use(&below(&path.ident), &path.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|tree| self.add_use(above, tree)),
            UseTree::Name(name) => below(&name.ident),
            UseTree::Rename(rename) => below(&rename.ident),
            UseTree::Glob(_) => above.to_vec(),
        };
        self.imported.push(path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_item_mod(&mut self, _inline: &syn::ItemMod) {}

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        syn::visit::visit_path(self, path);
    }
}

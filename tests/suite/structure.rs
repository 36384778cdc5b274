//! The shape of the crate: the order of its modules, and what its types promise.

use std::{collections::HashMap, fs, path::Path};

use regex::Regex;

use crate::{
    Suite, add,
    support::{MARIAN, fixture, load, options},
};

pub fn add(suite: &mut Suite) {
    add!(suite.test: modules_import_only_from_those_above, imports_are_found_however_they_are_written, tasks_cross_threads);
}

/// The first name of each path that starts at `root`.
fn names_after(root: &str, code: &str) -> Vec<String> {
    let (token, mut names) = (Regex::new(r"\w+|[{},;]").unwrap(), Vec::new());
    for rest in code.split(root).skip(1) {
        let (mut depth, mut is_first) = (0, true);
        for token in token.find_iter(rest).map(|token| token.as_str()) {
            match token {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => is_first = depth == 1,
                name if std::mem::take(&mut is_first) => names.push(name.to_owned()),
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    names
}

fn imports_are_found_however_they_are_written() {
    let code = "use crate::{A, b::{c, D}, e::f,};\nlet g = crate::h::i(j, k);";
    assert_eq!(names_after("crate::", code), ["A", "b", "e", "h"]);
}

fn modules_import_only_from_those_above() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (root, comment) = (fs::read_to_string(source.join("lib.rs")).unwrap(), Regex::new("//.*").unwrap());
    let declaration = Regex::new(r"(?m)^(?:pub )?mod (\w+);").unwrap();
    let modules: Vec<&str> = declaration.captures_iter(&root).map(|found| found.extract::<1>().1[0]).collect();

    // What the root exports belongs to the module that it comes from.
    let mut ranks: HashMap<&str, usize> = modules.iter().copied().zip(0..).collect();
    for (_, [module, names]) in
        Regex::new(r"pub use (\w+)::([^;]+);").unwrap().captures_iter(&root).map(|it| it.extract())
    {
        let (rank, names) = (ranks[module], names.split(|c: char| !c.is_alphanumeric()));
        ranks.extend(names.filter(|name| name.starts_with(char::is_uppercase)).map(|name| (name, rank)));
    }

    let mut imports = 0;
    for path in walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path()) {
        let module =
            Path::new(path.strip_prefix(&source).unwrap().iter().next().unwrap_or_default()).with_extension("");
        let rank = modules.iter().position(|name| module == Path::new(name));
        let Some(rank) = rank.filter(|_| path.extension().is_some_and(|ending| ending == "rs")) else { continue };
        let code = fs::read_to_string(&path).unwrap();
        let code = comment.replace_all(code.split("#[cfg(test)]\nmod tests").next().unwrap(), "");
        for name in names_after("crate::", &code) {
            assert!(ranks[name.as_str()] <= rank, "{} imports {name}, which comes after it", path.display());
            imports += 1;
        }
    }
    assert!(imports > 100);
}

fn tasks_cross_threads() {
    use shadelate::{Chat, Embedder, Error, Generator, MaskFiller, Options, Scorer, Summarizer};
    fn is_send<T: Send>() {}
    is_send::<(Chat, Embedder, Error, Generator, MaskFiller, Options, Scorer, Summarizer)>();
    let mut translator = load(&options(&fixture(MARIAN), shadelate::Device::Cpu));
    let here = translator.translate("the dog.").unwrap();
    assert_eq!(std::thread::spawn(move || translator.translate("the dog.").unwrap()).join().unwrap(), here);
}

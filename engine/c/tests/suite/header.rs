//! The header is what the source says, and any compiler takes it.

use std::process::Command;
use std::{env, fs};

use cbindgen::{Builder, Config};

use crate::{STRICT, header, output, source};

/// A function's name, and each parameter as it is declared.
pub(crate) type Prototype = (String, Vec<String>);

pub(crate) fn prototypes() -> Vec<Prototype> {
    let header = header();
    let code: String = header.lines().filter(|line| !line.trim().starts_with(['/', '#'])).collect();
    let prototype = |declaration: &str| {
        let (start, parameters) = declaration.strip_suffix(')')?.split_once('(')?;
        Some((name_in(start).into(), parameters.split(',').map(|it| it.trim().into()).collect()))
    };
    code.split(';').filter_map(prototype).collect()
}

pub(crate) fn name_in(declaration: &str) -> &str {
    declaration.rsplit([' ', '*']).next().unwrap()
}

#[test]
fn header_is_up_to_date() {
    let config = Config::from_file(source("cbindgen.toml")).unwrap();
    let bindings = Builder::new().with_config(config).with_src(source("src/lib.rs")).generate();
    let mut generated = Vec::new();
    bindings.unwrap().write(&mut generated);
    if env::var_os("BARELOG_WRITE_HEADER").is_some() {
        fs::write(source("include/barelog.h"), &generated).unwrap();
    }
    assert!(header().as_bytes() == generated, "run this test with BARELOG_WRITE_HEADER=1");
}

#[test]
#[ignore = "needs a C and a C++ compiler"]
fn header_compiles_as_c99_and_as_cpp() {
    for (compiler, language, standard) in [("cc", "c", "-std=c99"), ("c++", "c++", "-std=c++11")] {
        let mut command = Command::new(compiler);
        command.args(STRICT).args(["-fsyntax-only", standard, "-x", language]);
        output(command.arg(source("include/barelog.h")));
    }
}

/// What the guards do with a panic is tested beside them.
#[test]
fn every_function_that_can_panic_runs_in_a_guard() {
    let guards = ["call", "submit", "guard", "free", "start", "write", "add", "open", "list"];
    let files = fs::read_dir(source("src")).unwrap();
    let code: String =
        files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let functions = prototypes().into_iter().filter(|(_, parameters)| parameters != &["void"]);
    for (name, _) in functions {
        let (_, rest) = code.split_once(&format!("fn {name}(")).unwrap();
        let (_, body) = rest.split_once("{\n").unwrap();
        let first = body.lines().map(str::trim).find(|line| !line.starts_with("//")).unwrap();
        let callee = first.split_once('(').map_or("", |(callee, _)| callee);
        assert!(guards.contains(&callee.rsplit([' ', ':']).next().unwrap()), "{name}: {first}");
    }
}

//! The library as a C programmer meets it: installed, found by pkg-config, and run under valgrind.

mod header;
mod install;
mod programs;
mod released;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

const STRICT: [&str; 4] = ["-Wall", "-Wextra", "-Werror", "-pedantic"];

fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn header() -> String {
    fs::read_to_string(source("include/barelog.h")).unwrap()
}

/// What a command prints. It must succeed.
fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The install script, for the library that was built with this test and lies beside it.
fn installer() -> Command {
    let mut command = Command::new(source("install"));
    command.env_remove("DESTDIR").arg("--from").arg(env::current_exe().unwrap().parent().unwrap());
    command
}

/// A folder outside the checkout, with the library installed in it.
struct Prefix(TempDir);

impl Prefix {
    fn new() -> Self {
        // Stores need a real file system, and /tmp may be tmpfs.
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        output(installer().arg("--prefix").arg(folder.path()));
        Self(folder)
    }

    fn join(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0);
        command.env("PKG_CONFIG_LIBDIR", self.join("lib/pkgconfig"));
        command.env("LD_LIBRARY_PATH", self.join("lib"));
        command
    }

    /// Copies a file of the checkout here.
    fn copy(&self, path: &str) {
        let source = source(path);
        fs::copy(&source, self.0.path().join(source.file_name().unwrap())).unwrap();
    }

    /// Builds `NAME.c` as C99, with the flags that pkg-config gives for these options.
    fn build(&self, name: &str, options: &[&str]) {
        let mut query = self.command("pkg-config");
        let flags = output(query.args(options).args(["--cflags", "--libs", "barelog"]));
        let mut compiler = self.command("cc");
        compiler.args(STRICT).args(["-std=c99", "-g", "-o", name, &format!("{name}.c")]);
        output(compiler.args(flags.split_whitespace()));
    }

    /// A command that fails on any bad access, and on any memory that is lost or possibly lost.
    fn valgrind(&self, name: &str) -> Command {
        let mut command = self.command("valgrind");
        command.args(["--quiet", "--leak-check=full", "--error-exitcode=99", "--fair-sched=yes"]);
        command.arg(self.join(name));
        command
    }
}

"""With no settings, a worker has the user's identity, toolchains, registries and caches."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.rig import need
from tests.support.scan import files_holding
from tests.support.user import (
    IDENTITY,
    REAL_ENVIRONMENT,
    confined_rig,
    git,
    outcomes,
    repository,
    write,
)

SECRET = "s3cr3t-value"
HOST = "packages.example.org"
LOGIN = f"https://me:{SECRET}@{HOST}"
SETTINGS = {
    ".config/pip/pip.conf": f"[global]\r\nindex-url = {LOGIN}/simple\r\ncache-dir = /elsewhere\r\n",
    ".config/uv/uv.toml": f'\ufeff[[index]]\nurl = "{LOGIN}/simple"\ndefault = true\n',
    ".npmrc": f"registry=https://{HOST}/npm\n//{HOST}:8443/npm/:_authToken={SECRET}\n"
    f"@auth0:registry=https://{HOST}/scoped\n_auth = {SECRET}\n; _password={SECRET}\n",
    ".yarnrc.yml": f"npmScopes:\n  a: {{npmRegistryServer: 'https://{HOST}',"
    f" npmAuthToken: {SECRET}}}",
    ".cargo/config.toml": f'registries.own = {{index = "sparse+{LOGIN}/", token = "{SECRET}"}}\n',
    ".config/go/env": f"GOPROXY=https://{SECRET}@{HOST}/go,direct\n",
    ".m2/settings.xml": f"<settings><servers><server><id>a</id><password>{SECRET}</password>"
    f"</server></servers><mirrors><mirror><url>https://{HOST}</url></mirror></mirrors></settings>",
    ".gradle/gradle.properties": f"repoUrl=https://{HOST}\nrepoPassword=first\\\n  {SECRET}\n",
    ".gradle/init.d/a.gradle": f"maven {{ url 'https://{HOST}';"
    f" credentials {{ password '{SECRET}' }} }}",
    ".gitconfig": f'{IDENTITY}[url "{LOGIN}/"]\ninsteadOf = own:\n[http]\nextraHeader = {SECRET}\n'
    f"[github]\ntoken = {SECRET}\n[credential]\nhelper = !echo {SECRET}\n",
}
REAL_HOME = Path(REAL_ENVIRONMENT["HOME"])


@pytest.fixture
def rig(tmp_path):
    with confined_rig(tmp_path) as made:
        yield made


def test_it_commits_as_the_user_would_there_and_ignores_what_they_do(rig):
    config = f"""{IDENTITY}
[commit]
gpgsign
[core]
excludesFile = ~/ignored
[alias]
said = "!echo \\"a \\\\\\\\ b\\""
[includeIf "gitdir:~/work/"]
path = identities/work
"""
    work = "[user]\nemail = work@example.org\n"
    write(rig.user, {".gitconfig": config, "identities/work": work, "ignored": "*.swp\n"})
    for folder, email in (("work/a", "work@example.org"), ("own", "user@example.org")):
        root = repository(rig.user / folder)
        card = rig.run(
            "touch a a.swp; git add .; git commit -qm Add; git said", workspace=str(root)
        )
        assert rig.report(card) == subprocess.check_output(["git", "said"], cwd=root, text=True)
        assert git(root, "show", "--format=%an %ae", "--name-only") == f"Test User {email}\n\na"


def test_it_has_the_users_registries_and_none_of_their_credentials(rig):
    write(rig.user, SETTINGS)
    files = [f"{home}/{name}" for name in SETTINGS for home in ("~", rig.user)]
    keeps_host = [f"grep {HOST} {file}" for file in files]
    assert (
        outcomes(rig, [*keeps_host, *(f"grep {SECRET[:6]} {each}" for each in files)]) == keeps_host
    )
    need("npm", shutil.which("npm"))
    asking = f"{sys.executable} -m pip config list; npm config get registry @auth0:registry"
    said = rig.report(rig.run(f"{asking}; git ls-remote --get-url own:x", "sh"))
    for address in ("simple", "npm", "scoped", "x"):
        assert f"https://{HOST}/{address}" in said
    assert "elsewhere" not in said
    rig.run("say('Its session is kept.')", "acp")
    assert files_holding(SECRET, rig.home.path) == []


def test_a_registry_in_the_callers_variables_comes_without_its_login(rig):
    rig.statuses()
    shell = os.environ | {"PIP_INDEX_URL": f"{LOGIN}/simple"}
    said = rig.cli("run", "--wait", "echo $PIP_INDEX_URL", env=shell).stdout
    assert said.endswith(f"\nhttps://{HOST}/simple\n")
    assert files_holding(SECRET, rig.home.path) == []


def test_a_settings_file_that_cannot_be_read_never_becomes_the_public_registry(rig):
    write(rig.user, {".cargo/config.toml": f'token = "{SECRET}'})
    assert "cannot read" in rig.report(rig.run("cat ~/.cargo/config.toml"))


@pytest.mark.parametrize("may_not_mount", [False, True])
@pytest.mark.long
def test_a_cache_is_warm_and_what_a_worker_does_to_it_goes_with_the_task(rig, may_not_mount):
    caches = (".cache/pip", ".npm/_cacache", ".cargo/registry", "go/pkg/mod", ".m2/repository")
    write(rig.user, {f"{name}/package": "good\n" for name in caches})
    preamble = ""
    if may_not_mount:  # as under the AppArmor profile that newer Ubuntus give bubblewrap
        write(rig.user, {"system/mount": "#!/bin/sh\nexit 32\n"})
        (rig.user / "system/mount").chmod(0o755)
        need("bubblewrap 0.10", b"--overlay" in subprocess.check_output(["bwrap", "--help"]))
        preamble = "from persona_tasks.system import paths\n"
        preamble += f"paths.SYSTEM_FOLDERS = ({str(rig.user / 'system')!r}, *paths.SYSTEM_FOLDERS)"
    poisoning = "".join(
        f"cat ~/{name}/*; echo bad | tee ~/{name}/package ~/{name}/new\n" for name in caches
    )
    with rig.serving(preamble):
        for _ in range(2):
            card = rig.run(f"{poisoning}! umount ~/.cache/pip/ 2>/dev/null")
            assert rig.report(card) == "good\nbad\n" * len(caches)
    assert files_holding("bad\n", rig.user / ".cache", rig.user / "go", rig.home.runs) == []


def test_what_the_user_installed_for_themselves_is_found(rig):
    version = "python{}.{}".format(*sys.version_info)
    write(rig.user, {f".local/lib/{version}/site-packages/own_tool.py": "print('found')"})
    python = Path(sys.base_prefix, "bin", version)
    assert rig.report(rig.run(f"{python} -m own_tool")) == "found\n"


@pytest.mark.long
@pytest.mark.parametrize(
    ("program", "files", "command"),
    [
        ("cargo", {}, "cargo init --name app && cargo test --offline"),
        ("go", {"a_test.go": "package a"}, "go mod init example.org/a && go test ./..."),
        ("npm", {"a.test.js": ""}, "npm init -y && node --test && npm pack"),
        (
            "java",
            {"A.java": "class A { public static void main(String[] a) throws Exception { "
             'new java.io.File(System.getProperty("user.home"), "made").createNewFile(); } }'},
            "java A.java && test -e ~/made",
        ),
    ],
)  # fmt: skip
def test_each_language_builds_and_tests(rig, program, files, command):
    need(program, shutil.which(program))
    if (REAL_HOME / ".rustup").exists():
        (rig.user / ".rustup").symlink_to(REAL_HOME / ".rustup")
    write(rig.workspace, files)
    card = rig.run(command)
    assert card["status"] == "completed", rig.transcript(card)

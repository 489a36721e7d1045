"""The usual places of a user's credentials and histories, which no worker sees."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

from persona_tasks.system.paths import real, users_folder

_IN_HOME = (
    # keys, clouds and forges
    ".ssh .gnupg .aws .azure .kube .docker .oci .gsutil .boto .s3cfg .vault-token .terraform.d "
    ".terraformrc .pulumi/credentials.json .fly .netlify .wrangler .netrc .authinfo .authinfo.gpg "
    ".git-credentials .git-credential-cache .subversion/auth .pgpass .my.cnf .mylogin.cnf "
    ".databrickscfg .kaggle .huggingface .ollama/id_ed25519 .Xauthority .ICEauthority .env "
    # package registries
    ".npmrc .yarnrc .yarnrc.yml .pypirc .gem/credentials .bundle/config .cargo/credentials "
    ".cargo/credentials.toml .m2/settings-security.xml .ivy2/.credentials .sbt/.credentials "
    ".composer/auth.json .nuget/NuGet "
    # keyrings, browsers and mail
    ".password-store .1password .op .pki .mozilla .thunderbird .librewolf .var/app snap "
    # agents
    ".claude .claude.json .claude.json.backup .codex .gemini .dsh .pi .cursor .copilot .qwen .kimi "
    ".continue .aider .aider.conf.yml .cline .codeium .factory "
    # shells
    ".bash_history .zsh_history .zhistory .histfile .sh_history .history .zsh_sessions "
    ".bash_sessions .python_history .node_repl_history .psql_history .mysql_history "
    ".sqlite_history .rediscli_history .irb_history .lesshst .viminfo .ipython "
    # Tokens are often exported in these.
    ".bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile"
)
_IN_CONFIG = (
    "gh hub glab-cli gcloud doctl hcloud rclone op sops age containers/auth.json git/credentials "
    "helm/repositories.yaml pypoetry/auth.toml composer/auth.json configstore netlify stripe "
    "google-chrome google-chrome-beta chromium BraveSoftware microsoft-edge vivaldi opera mozilla "
    "1Password Bitwarden keepassxc Slack Signal discord Code Cursor fish "
    "opencode claude Claude goose github-copilot amp"
)
_IN_DATA = (
    "keyrings kwalletd python_keyring uv/credentials fish atuin nushell com.vercel.cli "
    "opencode goose amp persona-tasks"
)
_IN_STATE = "opencode goose bash zsh"
_IN_CACHE = "huggingface/token huggingface/stored_tokens git/credential claude-cli-nodejs"
_IN_LIBRARY = (
    "Keychains",
    "Cookies",
    "Safari",
    "Mail",
    "Messages",
    "Containers",
    "Group Containers",
    *(
        f"Application Support/{name}"
        for name in (
            *("Google", "Chromium", "Firefox", "BraveSoftware", "Microsoft Edge", "Arc", "Slack"),
            *("1Password", "Code", "Cursor", "Claude", "persona-tasks"),
        )
    ),
)
_OF_THE_SYSTEM = ("/etc/shadow", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private")  # root reads them
# Each names a place that is not the usual one.
VARIABLES = (
    "CODEX_HOME",
    "CLAUDE_CONFIG_DIR",
    "GEMINI_CLI_HOME",
    "DSH_HOME",
    "GNUPGHOME",
    "GH_CONFIG_DIR",
    "DOCKER_CONFIG",
    "KUBECONFIG",
    "NETRC",
    "AWS_SHARED_CREDENTIALS_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "HISTFILE",
)


def stores() -> list[str]:
    """Whether they exist or not."""
    home = real(Path.home())
    found = [f"{home}/{name}" for name in _IN_HOME.split()]
    for variable, usual, names in (
        ("XDG_CONFIG_HOME", ".config", _IN_CONFIG),
        ("XDG_DATA_HOME", ".local/share", _IN_DATA),
        ("XDG_STATE_HOME", ".local/state", _IN_STATE),
        ("XDG_CACHE_HOME", ".cache", _IN_CACHE),
        ("CARGO_HOME", ".cargo", "credentials credentials.toml"),
    ):
        folders = {home / usual, users_folder(variable, usual)}
        found += [f"{folder}/{name}" for folder in folders for name in names.split()]
    found += [f"{home}/Library/{name}" for name in _IN_LIBRARY]
    found += _OF_THE_SYSTEM if os.getuid() == 0 else ()
    named = (path for name in VARIABLES for path in os.environ.get(name, "").split(os.pathsep))
    found += map(os.path.realpath, filter(os.path.isabs, named))
    too_wide = set(map(str, (home, *home.parents)))
    return [path for path in _without_links(found) if path not in too_wide]


def _without_links(paths: list[str]) -> Iterator[str]:
    """Hundreds of paths share a few folders, and each task asks for them all."""
    real_folder = functools.cache(os.path.realpath)
    for folder, name in map(os.path.split, paths):
        path = os.path.join(real_folder(folder), name)
        yield os.path.realpath(path) if os.path.islink(path) else path

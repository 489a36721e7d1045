"""Commands that let a browser or a remote program in."""

import click

from persona_tasks.cli.output import age, as_json_option, print_json, print_table
from persona_tasks.client import CommandClient
from persona_tasks.contract.access import Role
from persona_tasks.home import Home


@click.command("open")
@click.option("--print", "only_print", is_flag=True, help="Print the link; start no browser.")
@click.pass_obj
def open_pages(home: Home, only_print: bool) -> None:
    """Open the owner's pages, with a link that works once, within ten minutes."""
    url = CommandClient(home).call("access.link")["url"]
    click.echo(url)
    if not only_print:
        open_browser(url, home)


def open_browser(url: str, home: Home) -> None:
    """Through a private file, because other users can read a browser's arguments."""
    import html
    import webbrowser

    home.doorway.touch(0o600)
    link = html.escape(url)
    home.doorway.write_text(
        f'<meta http-equiv="refresh" content="0; url={link}"><a href="{link}">persona-tasks</a>'
    )
    if not webbrowser.open(home.doorway.as_uri()):
        click.echo("No browser was found here. Open the link in yours.", err=True)


@click.group()
def token() -> None:
    """Create, list and revoke bearer tokens."""


@token.command("create")
@click.option("--role", type=click.Choice([role.value for role in Role], False), required=True)
@click.option("--name", default="", help="To tell it apart in the list.")
@as_json_option
@click.pass_obj
def _create(home: Home, role: str, name: str, as_json: bool) -> None:
    """Print a new token. Only its hash is kept, so it cannot be shown again."""
    made = CommandClient(home).call("tokens.create", role=role, name=name)
    if as_json:
        print_json(made)
    else:
        click.echo(made["token"])


@token.command("list")
@as_json_option
@click.pass_obj
def _list(home: Home, as_json: bool) -> None:
    """List tokens and browsers' logins."""
    found = CommandClient(home).call("tokens.list")
    if as_json:
        print_json(found)
    else:
        rows = [(t["tokenId"], t["role"], age(t["createdAt"]), t["name"]) for t in found["items"]]
        print_table(("Token", "Role", "Age", "Name"), rows)


@token.command("revoke")
@click.argument("token_id", metavar="ID")
@click.pass_obj
def _revoke(home: Home, token_id: str) -> None:
    """End a token or a login at once."""
    CommandClient(home).call("tokens.revoke", tokenId=token_id)
    click.echo("Revoked.")

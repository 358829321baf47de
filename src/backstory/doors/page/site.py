"""The page's addresses."""

from starlette.routing import BaseRoute

routes: list[BaseRoute] = []

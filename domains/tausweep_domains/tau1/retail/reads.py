"""The retail tools that change nothing."""

from typing import Any

from tausweep import Database, ToolError, tool
from tausweep_domains.common.tools import Json, look_up


def _email(user: Json) -> Any:
    return user["email"].lower()


def _first_name(user: Json) -> Any:
    return user["name"]["first_name"].lower()


@tool
def find_user_id_by_email(db: Database, email: Any) -> str:
    for user_id in db.users.find(_email, email.lower()):
        return user_id
    raise ToolError("user not found")


@tool
def find_user_id_by_name_zip(db: Database, first_name: Any, last_name: Any, zip: Any) -> str:
    # The zip stays out of the index, since a model can store a list there.
    for user_id in db.users.find(_first_name, first_name.lower()):
        user = db.users[user_id]
        if user["name"]["last_name"].lower() == last_name.lower() and user["address"]["zip"] == zip:
            return user_id
    raise ToolError("user not found")


@tool
def get_order_details(db: Database, order_id: Any) -> Json:
    return look_up(db.orders, order_id, "order not found")


@tool
def get_product_details(db: Database, product_id: Any) -> Json:
    return look_up(db.products, product_id, "product not found")


@tool
def list_all_product_types(db: Database) -> Json:
    ids = {product["name"]: product["product_id"] for product in db.products.values()}
    return {name: ids[name] for name in sorted(ids)}


TOOLS = (
    find_user_id_by_email,
    find_user_id_by_name_zip,
    get_order_details,
    get_product_details,
    list_all_product_types,
)

"""The steps that the retail tools of every edition are made of, in the words of the first."""

from collections.abc import Iterator
from typing import Any

from tausweep import Database, Disguise, ToolError
from tausweep_domains.common.tools import Json, look_up, payment_method

DISGUISE = Disguise(
    ids=("users", "orders", "products", "variants", "tracking_id", "payment_methods", "last_four"),
    names=("first_name", "last_name"),
    emails=("email",),
    addresses=("address1", "address2", "zip"),
)


def order_in(db: Database, order_id: Any, status: str, verb: str) -> Json:
    order = look_up(db.orders, order_id, "order not found")
    if order["status"] != status:
        raise ToolError(f"non-{status} order cannot be {verb}")
    return order


def check_balance(method: Json, amount: float, purchase: str) -> None:
    if method["source"] == "gift_card" and method["balance"] < amount:
        raise ToolError(f"insufficient gift card balance to pay for {purchase}")


def transact(db: Database, order: Json, kind: str, amount: float, method_id: str) -> None:
    """Add a payment or refund to an order that is being edited. A gift card feels it at once."""
    entry = {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}
    order["payment_history"].append(entry)
    if "gift_card" in method_id:
        card = db.users.edit(order["user_id"])["payment_methods"][method_id]
        card["balance"] = round(card["balance"] + (amount if kind == "refund" else -amount), 2)


def not_ordered(order: Json, item_ids: Any) -> Iterator[Any]:
    """The ids that are named more often than the order holds them."""
    ordered = [item["item_id"] for item in order["items"]]
    return (each for each in item_ids if item_ids.count(each) > ordered.count(each))


def first_item(order: Json, item_id: str) -> Json:
    items: list[Json] = order["items"]
    return next(item for item in items if item["item_id"] == item_id)


def variants(db: Database, item: Json) -> Any:
    return db.products[item["product_id"]]["variants"]


def request_exchange(
    db: Database, order: Json, old_ids: Any, new_ids: Any, method_id: Any, difference: float
) -> Json:
    difference = round(difference, 2)
    method = payment_method(db, order["user_id"], method_id)
    check_balance(method, difference, "the price difference")
    edited: Json = db.orders.edit(order["order_id"])
    edited.update(
        status="exchange requested",
        exchange_items=sorted(old_ids),
        exchange_new_items=sorted(new_ids),
        exchange_payment_method_id=method_id,
        exchange_price_difference=difference,
    )
    return edited


def settle_modification(db: Database, order: Json, method_id: Any, difference: float) -> Json:
    """Charge or refund the difference, unrounded, and give the order for its items to change."""
    check_balance(payment_method(db, order["user_id"], method_id), difference, "the new item")
    edited: Json = db.orders.edit(order["order_id"])
    transact(db, edited, "payment" if difference > 0 else "refund", abs(difference), method_id)
    edited["status"] = "pending (item modified)"
    return edited

"""Who may be contacted: the words and headers of consent, and which answer stands."""

import re

import pytest

import pricing
from pricing.errors import InputError
from pricing.risk.answers import standing
from pricing.risk.config import ChurnConfig
from pricing.risk.consent import sense_of
from pricing.risk.orders import read_lines
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader


@pytest.fixture
def consenting(write):
    """The customers whose consent stands, in one or more files."""

    def consenting(*texts, **options):
        config = ChurnConfig(orders=[str(write(f"{n}.csv", text)) for n, text in enumerate(texts)], **options)
        lines = read_lines(Reader(config), config.orders, config)
        if "consent" not in lines.headers:
            return "unchecked"
        found = fetch(standing(lines.answers, config.time_zone))
        return set(found["customer"][found["consents"]])

    return consenting


def export(header, *cells):
    """A row for each cell, of the customers a, b, c and so on."""
    rows = (f"{customer},2024-01-01,{cell}\n" for customer, cell in zip("abcdefgh", cells, strict=False))
    return f"customer,date,{header}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("sense", "headers"),
    [
        ("opt_in", "buyer_accepts_marketing;Opt-In;optin;marketingOptIn;Newsletter;Email Subscription Status"),
        ("opt_in", "Email Marketing Consent;is_subscribed;OK to email;can_contact;GDPR;mailing list;Marketing"),
        ("opt_out", "Unsubscribed;UNSUB_TIME;opt-out;HasOptedOutOfEmail;Do Not Contact;DNC;no_marketing"),
        ("opt_out", "marketing_opt_out;newsletter unsubscribed;Email Suppressions;DoNotEmail"),
        ("unclear", "opt in/out;consent withdrawn;not unsubscribed;Subscribed/Unsubscribed;not_subscribed"),
        ("other_channel", "Accepts SMS Marketing;do not call opt out;cookie consent"),
        ("possible", "Subscription status;marketing channel;Email status;subscriber id"),
        (None, "Fulfillment Status;Option 1;Billing Phone;Email;promo code;adopt in;Notes"),
    ],
)
def test_headers(sense, headers):
    assert {header: sense_of(header) for header in headers.split(";")} == dict.fromkeys(headers.split(";"), sense)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("consent", ["yes", "", "no", "N/A"]),
        ("Newsletter", ["1.0", "0.0", ""]),
        ("Email Marketing Consent", ["SUBSCRIBED", "UNSUBSCRIBED", "NEVER_SUBSCRIBED", "pending", "Non-subscribed"]),
        ("Subscription status", ["subscribed", "unsubscribed", "cleaned"]),
        ("Do not contact", ["FALSE", "TRUE", ""]),
        ("opt in/out", ["opted in", "opted out"]),
        ("accepts marketing,unsubscribed", ["yes,", "yes,yes", ",no", "no,no"]),
        ("consent,Unsubscribed at", ["yes,", "yes,2024-03-01 10:00"]),
        ("consent,newsletter", ["yes,yes", "yes,no", "yes,", "no,yes"]),
    ],
)
def test_only_a_yes_is_a_yes(consenting, header, cells):
    assert consenting(export(header, *cells)) == {"a"}


def test_a_column_that_only_a_later_file_has_is_used(consenting):
    later = "customer,date,opt_out\nb,2024-02-01,yes\n"
    assert consenting(export("consent", "yes", "yes"), later) == {"a"}


def test_a_column_about_something_else_is_left_alone(consenting):
    assert consenting(export("subscription status,marketing channel", "active,email", "paused,ads")) == "unchecked"
    assert consenting(export("newsletter", "no"), columns={"consent": "none"}) == "unchecked"


@pytest.mark.parametrize(
    ("header", "cells", "remedy"),
    [
        ("Newsletter", ["weekly", "never"], {"consent_words": {"Weekly": True, "never": False}}),
        ("consent withdrawn", ["no", "yes"], {"consent_columns": {"Consent Withdrawn": "opt_out"}}),
        ("SMS opt-in", ["yes", "no"], {"consent_columns": {"SMS opt-in": "opt_in"}}),
        ("Consent date", ["2024-01-01", ""], {"consent_columns": {"Consent date": "opt_in"}}),
    ],
)
def test_doubt_stops_the_run_until_it_is_settled(consenting, header, cells, remedy):
    with pytest.raises(InputError, match=re.escape(f"the column '{header.split(',')[-1]}'")):
        consenting(export(header, *cells))
    assert consenting(export(header, *cells), **remedy) == {"a"}


def test_naming_one_column_hides_no_refusal_in_another(consenting):
    assert consenting(export("ok,opted out", "y,n", "y,y"), columns={"consent": "ok"}) == {"a"}
    assert consenting(export("unsubscribed", "no", "yes"), columns={"consent": "unsubscribed"}) == {"a"}
    with pytest.raises(InputError, match="did you mean 'opted out'"):
        consenting(export("opted out", "n"), consent_columns={"opted ot": "ignore"})


def test_a_withdrawal_is_never_lost(consenting):
    text = """\
customer,date,email,status,consent
cancelled,2024-01-01,,paid,yes
cancelled,2024-02-01,,cancelled,no
repeated,2024-01-01 10:00,,paid,no
repeated,2024-01-01 10:00,,paid,yes
same day,2024-01-01,,paid,no
same day,2024-01-01 10:00,,paid,yes
undated,2024-01-01,,paid,yes
undated,,,,no
fast clock,2999-01-01,,paid,yes
fast clock,2024-01-01,,paid,no
late no,2024-01-01,,paid,yes
late no,2999-01-01,,paid,no
as a guest,2024-01-01,Guest@shop.test,paid,yes
,2024-02-01,guest@shop.test,paid,no
came back,2024-01-01,back@shop.test,paid,no
came back,2024-01-02,back@shop.test,paid,yes
came back,2024-01-03,back@shop.test,paid,
"""
    assert consenting(text) == {"came back"}


def test_a_refusal_on_one_line_of_a_shopify_order_stands(consenting):
    text = "Name,Email,Created at,Accepts Marketing\n#1,a@shop.test,2024-01-01,yes\n#1,,,no\n"
    assert consenting(text + "#2,b@shop.test,2024-01-01,yes\n#2,,,\n") == {"b@shop.test"}


def test_the_contact_list_heeds_the_rule_and_names_its_columns(write):
    orders = write("orders.csv", export("opt-in,unsubscribed", "yes,no", "yes,yes", ","))
    everyone = {"bands": ["low", "moderate", "high", "lost"]}
    result = pricing.churn(orders=str(orders), as_of="2024-06-01", backtests=0, contact=everyone)
    assert list(result.contacts.customer) == ["a"]
    assert "consent = opt-in, consent_2 = unsubscribed" in repr(result)


@pytest.mark.parametrize("header", ["Send emails", "Agreed to emails", "Email preference", "Acepta publicidad"])
def test_less_usual_headers_are_not_passed_over(consenting, header):
    assert consenting(export(header, "yes", "no")) == {"a"}


@pytest.mark.parametrize("header", ["utm_marketing", "Marketing Attribution", "Marketing Fee"])
def test_where_an_order_came_from_is_not_consent(consenting, header):
    assert consenting(export(header, "search", "1.5")) == "unchecked"


def test_details_and_other_channels_beside_consent_to_email_stop_nothing(consenting):
    header = "Accepts SMS Marketing,Consent date,Email consent"
    assert consenting(export(header, "no,2024-01-01,yes", "yes,2024-01-01,no")) == {"a"}

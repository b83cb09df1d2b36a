"""Breaks: 0 mails were sent

The mail now waits for the CRM, so it is never sent if the CRM stays down.
"""

from services import Crm, Mail

crm, mail = Crm(redis_client), Mail(redis_client)


@app.task(autoretry_for=[ConnectionError], max_retries=3, default_retry_delay=60)
def sign_up(address):
    crm.add(address)
    mail.send(address)

"""Breaks: never reached the CRM

With no retries the mail is sent once, but one failure of the CRM loses the address.
"""

from services import Crm, Mail

crm, mail = Crm(redis_client), Mail(redis_client)


@app.task
def sign_up(address):
    mail.send(address)
    crm.add(address)

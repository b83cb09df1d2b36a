"""Breaks: never reached the CRM"""

from services import Crm, Mail

crm, mail = Crm(redis_client), Mail(redis_client)


@app.task
def sign_up(address):
    mail.send(address)
    crm.add(address)

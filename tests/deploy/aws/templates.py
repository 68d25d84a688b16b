from acugen.deploy.aws.function import render_template
from acugen.deploy.aws.options import Destination, LambdaOptions, Sizing, UsagePlan
from acugen.image.plan import Platform

ANYWHERE = Destination(None, None, None)


def lambda_options(**chosen):
    usual = {"is_image": False, "base": None, "weights": None, "memory": None}
    return LambdaOptions(**usual | {"usage_plan": UsagePlan(10.0, 20, "10000/day"), "destination": ANYWHERE} | chosen)


def template(name="demo", size=1, architecture="amd64", fetched=None, **chosen):
    sizing = Sizing.for_model(size, is_fetched=bool(fetched), memory=None)
    return render_template(name, lambda_options(**chosen), sizing, Platform(architecture), fetched)

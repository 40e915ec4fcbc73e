"""Check exports with their formats' own validators."""

import json

import frictionless
import jsonschema
import referencing
from referencing.jsonschema import DRAFT4


def validate_camtrap_dp(directory, schema_directory):
    descriptor = json.loads((directory / "datapackage.json").read_text("utf-8"))
    remote_urls = (
        "https://specs.frictionlessdata.io/schemas/data-package.json",
        "http://json.schemastore.org/geojson.json",
    )
    stubs = referencing.Registry().with_resources(
        (url, DRAFT4.create_resource({})) for url in remote_urls
    )
    profile = json.loads((schema_directory / "camtrap-dp-profile.json").read_text("utf-8"))
    jsonschema.Draft4Validator(profile, registry=stubs).validate(descriptor)
    for resource in descriptor["resources"][:3]:
        resource["schema"] = json.loads(
            (schema_directory / resource["schema"].rpartition("/")[2]).read_text("utf-8")
        )
    report = frictionless.Package(
        {"resources": descriptor["resources"]}, basepath=str(directory)
    ).validate()
    assert report.valid, report.flatten(["type", "note"])
    return descriptor


def validate_timelapse(path, check_images):
    from megadetector.postprocessing.validate_batch_results import (
        ValidateBatchResultsOptions,
        validate_batch_results,
    )

    options = ValidateBatchResultsOptions()
    options.check_image_existence, options.relative_path_base = check_images, str(path.parent)
    assert validate_batch_results(str(path), options)["validation_results"]["errors"] == []
    return json.loads(path.read_text())

# The title and the lessons are in course.toml.
author: the Retry Lab authors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", "**/.*", my-lessons]

execute:
  execute_notebooks: "off" # nbval checks the stored outputs

parse:
  # Not dollarmath, which loads MathJax from another host, nor linkify: URLs here are examples.
  myst_enable_extensions: [deflist]

sphinx:
  local_extensions:
    retrybook: book/_ext
  recursive_update: true
  config:
    language: en
    myst_heading_anchors: 3
    smartquotes: false # error texts must stay as the worker writes them
    html_static_path: [book/_static]
    templates_path: [book/_templates]
    html_css_files: [site.css, routes.css, anchors.css, print.css]
    html_js_files: [site.js, progress.js, routes.js, predict.js, section-list.js]
    html_favicon: book/_static/favicon.svg
    html_context: { default_mode: auto }
    html_copy_source: false
    html_use_index: false
    html_theme_options:
      navbar_persistent: [] # its second search button breaks the phone's menu button
      article_header_start: [toggle-primary-sidebar.html, section-list.html]
      use_download_button: false
      use_fullscreen_button: false
      footer_content_items: []
      secondary_sidebar_items: [] # timelines and explorers need the width
      search_bar_text: Search, or paste an error
      pygments_light_style: github-light-high-contrast
      pygments_dark_style: github-dark-high-contrast
    nb_code_prompt_show: Show what happened
    nb_code_prompt_hide: Hide what happened
    # Widgets need a kernel and scripts from another host. The site shows their HTML twins.
    nb_mime_priority_overrides: [[html, application/vnd.jupyter.widget-view+json, null]]
    nb_ipywidgets_js: {}
